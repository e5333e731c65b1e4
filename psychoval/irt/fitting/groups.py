"""One structure fitted to several groups, with some items equal in all and the others free to differ."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from types import MappingProxyType

import numpy as np

from psychoval.irt.fitting.design import FEWEST_LINKING, components
from psychoval.irt.fitting.estimation import Estimate, draft, estimate
from psychoval.irt.fitting.model import Group, Model
from psychoval.irt.fitting.responses import Responses
from psychoval.irt.latent import Shifted
from psychoval.results import Bools, Ints


def linked_groups(asked: Bools) -> Ints:
    """For each group, the first that a chain of shared items leads to. `asked` is (groups, items)."""
    return components(asked @ asked.T)


@dataclass(frozen=True, eq=False)
class GroupedModel:
    """`pooled` is the fit to all patients as one group. The first group is the reference."""

    pooled: Estimate
    parts: list[Responses]  # by group

    @property
    def base(self) -> Group:
        return self.pooled.model.groups[0]

    @property
    def specific_slopes(self) -> slice:
        """They stay where `equal` put them: within one group of the usual size they are barely determined."""
        return (
            slice(0) if self.base.specific is None else slice(len(self.base.specific), self.base.slope_count)
        )

    @cached_property
    def own(self) -> Bools:
        """The slopes and intercepts that can differ between groups: those that one item has to itself."""
        base = self.base
        index = base.index[: base.item_parameter_count]
        own = (index >= 0) & (np.bincount(index + 1)[index + 1] == 1)
        own[self.specific_slopes] = False
        return own

    @cached_property
    def asked(self) -> Bools:
        """(groups, items): where enough patients answered for the item to have parameters of its own."""
        return np.array([part.design.together.diagonal() >= FEWEST_LINKING for part in self.parts])

    @cached_property
    def factor_of(self) -> Ints:
        """The factor whose scale each item can anchor."""
        return (self.base.slope_index >= 0).argmax(axis=1)

    @property
    def shared(self) -> Bools:
        """The items that were asked of two groups or more. No other can anchor, or be tested."""
        return self.asked.sum(axis=0) > 1

    def unlinked(self, anchors: Bools) -> Bools:
        """The groups that these anchors fail to link, on some factor, as all the items together would."""
        lost = np.zeros(len(self.parts), dtype=bool)
        for factor in np.unique(self.factor_of):
            own = self.factor_of == factor
            if not self.asked[:, own & anchors].all(axis=0).any():
                lost |= linked_groups(self.asked[:, own & anchors]) != linked_groups(self.asked[:, own])
        return lost

    def dispensable(self, anchors: Bools) -> Bools:
        """The anchors that can be tested, since the others link the groups as well."""
        items = np.arange(len(anchors))
        return np.array([anchors[k] and not self.unlinked(anchors & (items != k)).any() for k in items])

    def positions(self, item: int) -> Ints:
        return np.flatnonzero(self.own & (self.base.item_of == item))

    @cached_property
    def equal(self) -> Estimate:
        """Every item equal, and each focal group with its own distribution."""
        base, x = self.base, self.pooled.x
        free = base.factors if base.specific is None else 1
        latent, count = Shifted(base.factors, free), base.item_parameter_count
        root = base.distribution(x)[1]
        values = latent.values(0.98 * (root @ root.T)[:free, :free] + 0.02 * np.eye(free))
        reference, *focal = (
            replace(base, patterns=part.patterns, pairs=part.design.pairs(self.factor_of))
            for part in self.parts
        )
        groups = [reference]
        for group in focal:
            index = np.r_[base.index[:count], len(x) + np.arange(len(values))]
            constants = np.r_[base.constants[:count], np.ones(len(values))]
            groups.append(replace(group, index=index, constants=constants, latent=latent))
            x = np.r_[x, values]
        return estimate(Model(tuple(groups), self.pooled.model.prior), [x])

    def freed(
        self,
        items: Bools,
        earlier: Mapping[int, Estimate] = MappingProxyType({}),
        hold_distributions: bool = False,
        drafted: bool = False,
    ) -> Estimate:
        """With these items free to differ; the focal distributions may be held where `equal` put them.

        An item starts where it ended in its `earlier` fit.
        """
        model, x, count = self.equal.model, self.equal.x, self.base.item_parameter_count
        # The first group that was asked an item keeps its parameters, and each later one gets its own.
        differs = items & self.asked & (self.asked.cumsum(axis=0) > 1)
        groups: list[Group] = []
        for group, own_items in zip(model.groups, differs, strict=True):
            held = np.zeros(len(group.index), dtype=bool)
            held[self.specific_slopes] = True
            held[count:] = hold_distributions and bool(groups)
            index, constants = (
                np.where(held, -1, group.index),
                np.where(held, group.values(x), group.constants),
            )
            positions = np.flatnonzero(self.own & own_items[self.base.item_of])
            x, index[positions] = np.r_[x, x[index[positions]]], len(x) + np.arange(len(positions))
            groups.append(replace(group, index=index, constants=constants))
        for item in sorted(earlier.keys() & np.flatnonzero(items).tolist()):
            for group, before in zip(groups, earlier[item].model.groups, strict=True):
                own = np.r_[self.positions(item), count : len(group.index)]
                own = own[group.index[own] >= 0]
                x[group.index[own]] = before.values(earlier[item].x)[own] / group.constants[own]
        used = np.unique(np.concatenate([group.index[group.index >= 0] for group in groups]))
        renumbered = [
            replace(group, index=np.where(group.index < 0, -1, used.searchsorted(group.index)))
            for group in groups
        ]
        model = Model(tuple(renumbered), model.prior)
        return draft(model, x[used]) if drafted else estimate(model, [x[used]])
