"""Where an analysis's blocks go: the body, the appendix, or only the output folder."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase

from psychoval.report.document import Block, Figure, Section, Table
from psychoval.workflows.validate.analysis import Analysis, Scope


@dataclass
class Placed:
    body: list[Block] = field(default_factory=list)
    appendix: list[Block] = field(default_factory=list)
    unprinted: list[Table | Figure] = field(default_factory=list)


def place(result: Analysis, scope: Scope) -> Placed:
    """Of another population, the body's exhibits are all that is printed, each with its name."""
    return _placed(list(result.blocks(scope)), result, scope)


def _placed(blocks: Sequence[Block], result: Analysis, scope: Scope) -> Placed:
    """Text goes with the exhibit before it or, at the start, with the most prominent one after it."""
    placed, opening = Placed(), list[Block]()
    beside, main = opening, placed.body if scope.primary else placed.appendix
    in_full = not {"all", result.name}.isdisjoint(scope.plan.in_full)
    for block in blocks:
        if isinstance(block, Section):
            inner = _placed(block.blocks, result, scope)
            placed.body += [replace(block, blocks=inner.body)] if inner.body else []
            placed.appendix += [replace(block, blocks=inner.appendix)] if inner.appendix else []
            placed.unprinted += inner.unprinted
        elif isinstance(block, Table | Figure):
            exhibit = block if scope.primary else replace(block, title=f"{block.title}: {scope.name}")
            beside = main if _named(block, result.body, scope) else placed.appendix
            wanted = _named(block, result.body, scope) or (
                scope.primary and not _named(block, result.extra, scope)
            )
            (beside if wanted or in_full else placed.unprinted).append(exhibit)
        else:
            beside.append(block)
    # Text that stands alone says why there is no result.
    alone = not (placed.appendix or placed.unprinted) and result.body
    (main if placed.body or alone else placed.appendix)[:0] = opening
    return placed


def _named(exhibit: Table | Figure, patterns: str, scope: Scope) -> bool:
    name = exhibit.name if scope.primary else exhibit.name.removesuffix(f"_{scope.name}")
    own = (pattern for pattern in patterns.split() if pattern.endswith(".png") == isinstance(exhibit, Figure))
    return any(fnmatchcase(name, pattern.removesuffix(".png")) for pattern in own)
