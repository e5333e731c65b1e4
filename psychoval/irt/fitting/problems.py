"""Why estimates can't be trusted, and which of them the data don't determine."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from psychoval.errors import listing
from psychoval.irt.banks.bank import Bank
from psychoval.irt.fitting.design import FEWEST_LINKING
from psychoval.irt.fitting.estimation import RUNAWAY_SLOPE, Estimate
from psychoval.irt.fitting.responses import Responses
from psychoval.results import Bools, Floats, Ints

FLAT = 250.0  # a slope whose SE times the root of N is larger than this is not determined by the data
WIDEST_CORRELATION_SE = 1.0  # past it, every correlation is within about two SEs of the estimate
NOT_IDENTIFIED = "The model is not identified by these data"


@dataclass(frozen=True, eq=False)
class Undetermined:
    """What a fit to one group leaves open. Items in different `sets` are on no common scale."""

    slopes: Bools  # (items, factors)
    intercepts: Bools
    correlations: Bools  # (factors, factors)
    sets: Ints

    @property
    def items(self) -> Bools:
        return np.asarray(self.slopes.any(axis=1))

    def any(self) -> bool:
        return bool(self.slopes.any() or self.intercepts.any() or self.correlations.any() or self.sets.any())


def diagnose(found: Estimate, responses: Responses, bank: Bank) -> tuple[Undetermined, tuple[str, ...]]:
    """What the design or the information leaves open in a fit to one group, and the fit's problems."""
    model, names = found.model, responses.names
    group, sets = model.groups[0], _unlinked_sets(found, responses)
    slopes, intercepts = np.zeros(group.slope_index.shape, bool), np.zeros(len(group.patterns.passes), bool)
    correlations, named = np.zeros((group.factors,) * 2, bool), np.zeros(len(names), bool)
    if model.flat:
        slopes = model.flat.moves(lambda x: group.parameters(x)[0])
        intercepts = model.flat.moves(lambda x: group.parameters(x)[1])
        correlations = model.flat.moves(group.correlations)
        named = np.asarray(slopes.any(axis=1))
        if model.rotatable:
            named = model.flat.moves(lambda x: (group.parameters(x)[0] ** 2).sum(axis=1))
            # Every slope has a say in the rotation.
            slopes, correlations = np.ones_like(slopes), ~np.eye(group.factors, dtype=bool)
    by_design = [unlinked_problem(sets, names, bank.domains)] if sets.any() else []
    if model.flat and (named.any() or not (sets.any() or correlations.any()) or model.rotatable):
        whose = f"the slopes of {listing(np.array(names)[named])}" if named.any() else "the factors"
        by_design.append(
            f"{NOT_IDENTIFIED}: the pairs of items that were answered together don't determine {whose}"
            f"{_in_domains(named, names, bank.domains)}. Use fewer factors, or more items on each; a prior "
            "adds no evidence."
        )
    if found.stationary and not found.runaway.any():
        flat = flat_items(found)[0]
        slopes = slopes | flat[:, None] & (group.slope_index >= 0)
        intercepts = intercepts | flat[group.patterns.boundaries.item]
        if bank.structure == "correlated":
            correlations = correlations | (
                correlation_variances(found, found.rough_covariance) > WIDEST_CORRELATION_SE**2
            )
    if correlations.any() and not model.rotatable:
        pairs = (f"{bank.factors[j]} with {bank.factors[k]}" for j, k in np.argwhere(np.triu(correlations)))
        by_design.append(
            f"{NOT_IDENTIFIED}: they don't determine the correlation of {listing(pairs)}. That takes "
            "patients who answer items of both, and items that measure each."
        )
    undetermined = Undetermined(slopes=slopes, intercepts=intercepts, correlations=correlations, sets=sets)
    # Along a flat direction the climb can end anywhere, so its troubles would only mislead.
    if model.flat and slopes.any():
        return undetermined, tuple(by_design)
    return undetermined, (*by_design, *find_problems(found, names))


def _unlinked_sets(found: Estimate, responses: Responses) -> Ints:
    """Items with fixed slopes are on one scale already, so their sets count as one."""
    group, sets = found.model.groups[0], responses.design.sets
    fixed = ((group.slope_index < 0) & (group.parameters(found.x)[0] != 0)).any(axis=1)
    if fixed.any() and group.factors == 1:
        sets = np.where(np.isin(sets, sets[fixed]), sets[fixed].min(), sets)
    return np.unique(sets, return_inverse=True)[1]


def unlinked_problem(sets: Ints, names: list[str], domains: Mapping[str, Sequence[str]]) -> str:
    described = [
        listing(np.array(names)[sets == k], 6) + _in_domains(sets == k, names, domains)
        for k in range(min(sets.max() + 1, 6))
    ]
    return (
        f"{NOT_IDENTIFIED}: the items fall into {sets.max() + 1} sets, and nobody (or fewer than "
        f"{FEWEST_LINKING} patients) answered items of two: {'; '.join(described)}. So nothing shows how the "
        "sets relate, or puts them on one scale. Analyse each set alone, or add patients who answer both."
    )


def _in_domains(chosen: Bools, names: list[str], domains: Mapping[str, Sequence[str]]) -> str:
    items = set(np.array(names)[chosen])
    touched = [name for name, members in domains.items() if items.intersection(members)]
    return f" (in {listing(touched)})" if touched else ""


def find_problems(estimate: Estimate, names: list[str]) -> tuple[str, ...]:
    """Why the climb's end can't be trusted, and what to change."""
    if len(runaway := np.flatnonzero(estimate.runaway.any(axis=0))):
        limit = f"{RUNAWAY_SLOPE:g}" + (
            " over an item's factors" if estimate.model.groups[0].factors > 1 else ""
        )
        return (
            f"The slopes of {listing(names[k] for k in runaway)} ran away (beyond {limit}): the "
            "likelihood has no finite maximum there. Look for copied or nearly identical items, use fewer "
            "factors, or set a weak prior on the slopes (prior: 3).",
        )
    if not estimate.stationary:
        return ("The fit did not converge: its gradient is not small. Simplify the model, or set prior: 3.",)
    flat = flat_items(estimate).any(axis=0)
    if not estimate.definite or flat.any():
        where = f" around the slopes of {listing(np.array(names)[flat])}" if flat.any() else ""
        return (
            f"{NOT_IDENTIFIED}: the likelihood is flat{where}. Use fewer factors or domains, or set a weak "
            "prior on the slopes (prior: 3).",
        )
    return ()


def flat_items(estimate: Estimate) -> Bools:
    """(groups, items): whose slopes have next to no information, or lead a direction that has none."""
    variances = np.append(np.diag(estimate.rough_covariance), 0)
    leading = np.zeros(len(variances), dtype=bool)
    if estimate.upward is not None:
        leading[:-1] = np.abs(estimate.upward) > 0.3 * np.abs(estimate.upward).max()
    return np.array(
        [
            (leading | (variances * group.patterns.counts.sum() > FLAT**2))[group.slope_index].any(axis=1)
            for group in estimate.model.groups
        ]
    )


def correlation_variances(estimate: Estimate, covariance: Floats) -> Floats:
    """Of the first group's factor correlations, by the delta method."""
    group, x = estimate.model.groups[0], estimate.x
    latent = group.index[group.item_parameter_count :]
    nudges = 1e-6 * (latent[:, None] == np.arange(len(x)))
    slopes = np.reshape(
        [(group.correlations(x + nudge) - group.correlations(x - nudge)) / 2e-6 for nudge in nudges],
        (len(latent), group.factors, group.factors),
    )
    return np.einsum("pij,pq,qij->ij", slopes, covariance[np.ix_(latent, latent)], slopes)
