"""The link from the latent variable to the score, for each scale with a model of its own."""

from dataclasses import dataclass
from functools import partial
from typing import Self

from psychoval.progress import announce
from psychoval.report.document import Block, Paragraph, Section
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.link.report import INTRODUCTION, link_blocks
from psychoval.workflows.link.results import LinkResults, LinkSummary
from psychoval.workflows.validate.analyses.item_models.each_scale import ScaleModels
from psychoval.workflows.validate.analyses.link import LINK_KEYS, link_or_reason, links_table, scale_link
from psychoval.workflows.validate.analysis import Analysis, Scope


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
        blocks: list[Block] = [
            Paragraph(INTRODUCTION),
            *([links_table(scope, self.links)] if self.links else []),
        ]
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

    def sources(self, scope: Scope) -> list[str]:
        return ["Wellhagen 2021", "Lord 1984"] if self.links else []

    def stored(self) -> Stored:
        return {"links": [picked(link, LINK_KEYS) for link in self.links.values()], "reasons": self.reasons}
