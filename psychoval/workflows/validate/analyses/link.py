"""The link from the latent variable to the total score, under the chosen item response model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from psychoval.data.instrument import TOTAL
from psychoval.errors import BankError, NotEvaluableError
from psychoval.link.curves import build_link
from psychoval.progress import announce
from psychoval.report.document import Paragraph, Section
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.link.report import link_sections
from psychoval.workflows.link.results import LinkResults, describe_link, describe_links
from psychoval.workflows.validate.analyses.item_models.analysis import Calibration
from psychoval.workflows.validate.analysis import Analysis, Scope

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


@dataclass(frozen=True, eq=False)
class TotalScoreLink(Analysis):
    name, once = "link", True
    extra = "link_*z_scale.png link_*information link_*information.png"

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
            return link_sections(self.link)
        return [
            Section("Total-score link", [Paragraph(f"Not evaluable: {self.reason.rstrip('.')}.", alert=True)])
        ]

    def sources(self, scope: Scope) -> list[str]:
        return ["Wellhagen 2021", "Lord 1984"] if self.link else []

    def stored(self) -> Stored:
        links, notes = (self.link.links, self.link.notes) if self.link else ((), ())
        return {"links": [picked(link, LINK_KEYS) for link in links], "notes": notes, "reason": self.reason}
