"""The link from the latent variable to the score, for each scale with a model of its own."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import pandas as pd

from psychoval.progress import announce
from psychoval.report.document import Block, Column, Paragraph, Section, Table
from psychoval.report.numbers import number, percent
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.link.report import INTRODUCTION, link_blocks
from psychoval.workflows.link.results import LinkResults, LinkSummary
from psychoval.workflows.validate.analyses.item_models.each_scale import ScaleModels
from psychoval.workflows.validate.analyses.link import LINK_KEYS, link_or_reason, scale_link
from psychoval.workflows.validate.analysis import SCORE, Analysis, Scope
from psychoval.workflows.validate.verdicts import span

PRINTED_AT = (-2, -1, 0, 1, 2)


@dataclass(frozen=True, eq=False)
class ScaleLinks(Analysis):
    name, once = "scale_links", True
    extra = "link_* link_*.png"

    links: dict[str, LinkSummary]
    reasons: dict[str, str]  # why a scale has none

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if (each := scope.result(ScaleModels)) is None:
            return None
        announce("The link of each scale")
        found = {
            name: link_or_reason(model, partial(scale_link, scope, name))
            for name, model in each.models.items()
        }
        links = {name: own.links[0] for name, own in found.items() if isinstance(own, LinkResults)}
        return cls(links, {name: own for name, own in found.items() if isinstance(own, str)})

    def blocks(self, scope: Scope) -> list[Section]:
        labels, featured = scope.score_labels, {score.unit.name for score in scope.featured}
        blocks: list[Block] = [Paragraph(INTRODUCTION), *([self._table(scope)] if self.links else [])]
        blocks += [
            Paragraph(f"{labels[name]}: not evaluable, as {reason.rstrip('.')}.", alert=True)
            for name, reason in self.reasons.items()
        ]
        for name, link in self.links.items():
            if name in featured:
                blocks.append(Section(labels[name], link_blocks(link)))
            else:
                blocks += [Paragraph(f"{labels[name]}: {note}", alert=True) for note in link.notes]
        return [Section("Links of the scales", blocks)]

    def _table(self, scope: Scope) -> Table:
        curves = {name: link.curves for name, link in self.links.items()}
        frame = pd.concat(curves, names=["score"]).reset_index("score").reset_index(drop=True)
        printed = pd.DataFrame(
            {"score": scope.score_labels[name], "lost": link.share_lost}
            | {"range": "{:g} to {:g}".format(*link.score_range)}
            | {
                f"at {row.psi:g}": f"{number(row.mean, 1)} ({number(row.sd, 1)})"
                for row in link.curves[link.curves["psi"].isin(PRINTED_AT)].itertuples()
            }
            for name, link in self.links.items()
        ).astype({"lost": float})
        columns = [
            SCORE,
            Column("range", "Range", "text"),
            *(
                Column(f"at {psi}", f"\u03c8 = {psi}", "result")
                for psi in PRINTED_AT
                if f"at {psi}" in printed
            ),
            Column("lost", "Information lost", "percent"),
        ]
        finding = f"Against its items, a score loses {span(printed['lost'], percent)} of the information."
        footnote = (
            "The score's mean (SD) at each \u03c8, which rises with the item scores. The information is "
            "averaged over a standard normal \u03c8. The table's CSV file has the whole curves."
        )
        heading = scope.heading()
        return Table(
            "scale_links", "The link of each scale", frame, columns, finding, heading, [footnote], printed
        )

    def sources(self, scope: Scope) -> list[str]:
        return ["Wellhagen 2021", "Lord 1984"] if self.links else []

    def stored(self) -> Stored:
        return {"links": [picked(link, LINK_KEYS) for link in self.links.values()], "reasons": self.reasons}
