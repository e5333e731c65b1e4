"""The link from the latent variable to the total score, under the chosen item response model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import pandas as pd

from psychoval.data.instrument import TOTAL
from psychoval.errors import BankError, NotEvaluableError
from psychoval.link.curves import build_link
from psychoval.progress import announce
from psychoval.report.document import Column, Paragraph, Section, Table
from psychoval.report.numbers import number, percent
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.link.report import link_sections
from psychoval.workflows.link.results import LinkResults, LinkSummary, describe_link, describe_links
from psychoval.workflows.validate.analyses.item_models.analysis import Calibration
from psychoval.workflows.validate.analysis import SCORE, Analysis, Scope
from psychoval.workflows.validate.verdicts import span

PRINTED_AT = (-2, -1, 0, 1, 2)
LINK_KEYS = (
    "name items structure score_range psi_range curves information item_information residual_sd "
    "share_lost notes"
)


def link_or_reason(model: Calibration, describe: Callable[[Any], LinkResults]) -> LinkResults | str:
    if model.source is None or (model.published and model.fit is None):
        return "no item response model could be fitted"
    if model.source_problems:
        return "the chosen item response model can't be trusted"
    try:
        return describe(model.source)
    except (BankError, NotEvaluableError) as error:
        return str(error)


def scale_link(scope: Scope, name: str, source: Any) -> LinkResults:
    """Of a score by its own rule."""
    link = build_link(source, name, total=scope.plan.instrument, seed=scope.plan.seed)
    return describe_links({name: link}, seed=scope.plan.seed)


def _total_link(scope: Scope, source: Any) -> LinkResults:
    """A total that only rescales the sum of its items has that sum's link."""
    instrument = scope.plan.instrument
    total = instrument.scales.get(TOTAL)
    if total and source.bank.structure != "correlated":
        plain = all(instrument.scored_items[item].is_plain for item in total.items)
        if not (
            total.plain_sum or (plain and total.of_items and not (total.rule.weights or total.rule.table))
        ):
            return scale_link(scope, TOTAL, source)
    return describe_link(source, scope.plan.seed)


def links_table(scope: Scope, links: Mapping[str, LinkSummary]) -> Table:
    curves = {name: link.curves for name, link in links.items()}
    frame = pd.concat(curves, names=["score"]).reset_index("score").reset_index(drop=True)
    printed = pd.DataFrame(
        {"score": scope.score_labels.get(name, name), "lost": link.share_lost}
        | {"range": "{:g} to {:g}".format(*link.score_range)}
        | {
            f"at {row.psi:g}": f"{number(row.mean, 1)} ({number(row.sd, 1)})"
            for row in link.curves[link.curves["psi"].isin(PRINTED_AT)].itertuples()
        }
        for name, link in links.items()
    ).astype({"lost": float})
    columns = [
        SCORE,
        Column("range", "Range", "text"),
        *(Column(f"at {psi}", f"\u03c8 = {psi}", "result") for psi in PRINTED_AT if f"at {psi}" in printed),
        Column("lost", "Information lost", "percent"),
    ]
    finding = f"A score loses {span(printed['lost'], percent)} of the information that its items hold."
    footnote = (
        "The score's mean (SD) at each \u03c8, which rises with the item scores. The information is "
        "averaged over a standard normal \u03c8. The table's CSV file has the whole curves."
    )
    heading = scope.heading()
    return Table(
        "scale_links", "The link of each scale", frame, columns, finding, heading, [footnote], printed
    )


@dataclass(frozen=True, eq=False)
class TotalScoreLink(Analysis):
    name, once = "link", True
    extra = "link_*z_scale.png link_*information link_*information.png link_*_curves link_*_score_scale.png"

    link: LinkResults | None
    reason: str = ""  # why there is none

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (calibration := scope.result(Calibration)) is None:
            return None
        announce("The total-score link")
        found = link_or_reason(calibration, partial(_total_link, scope))
        return cls(None, found) if isinstance(found, str) else cls(found)

    def blocks(self, scope: Scope) -> list[Section]:
        if self.link:
            (section,), links = link_sections(self.link), {link.name: link for link in self.link.links}
            if len(links) == 1:
                return [section]
            opening, *each = section.blocks
            return [replace(section, blocks=[opening, links_table(scope, links), *each])]
        return [
            Section("Total-score link", [Paragraph(f"Not evaluable: {self.reason.rstrip('.')}.", alert=True)])
        ]

    def sources(self, scope: Scope) -> list[str]:
        return ["Wellhagen 2021", "Lord 1984"] if self.link else []

    def stored(self) -> Stored:
        links, notes = (self.link.links, self.link.notes) if self.link else ((), ())
        return {"links": [picked(link, LINK_KEYS) for link in links], "notes": notes, "reason": self.reason}
