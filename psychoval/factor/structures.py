"""From a structure and its domains to a model's parameters, and where to start them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from psychoval.errors import ModelError, listing
from psychoval.factor.estimation import Model
from psychoval.factor.model import Layout
from psychoval.factor.samples import OrdinalSample, Sample
from psychoval.irt.fitting.starts import principal_axes
from psychoval.results import Bools, Floats

STRUCTURES = ("unidimensional", "correlated", "bifactor", "second_order")
GENERAL = "general"
_FIXED_AT = {"factor variance": 1.0, "factor mean": 0.0, "scale": 1.0}


@dataclass(frozen=True, eq=False)
class Structure:
    """`pattern` is (items, factors): where an item loads. `residuals` are pairs of items, by number."""

    name: str
    items: tuple[str, ...]
    factors: tuple[str, ...]
    pattern: Bools
    residuals: tuple[tuple[int, int], ...]
    notes: tuple[str, ...]

    @property
    def domains(self) -> list[int]:
        """The factors other than a general one."""
        factors = list(range(len(self.factors)))
        return factors[1:] if self.name in ("bifactor", "second_order") else factors


def build_structure(
    name: str, items: Sequence[str], domains: Mapping[str, Sequence[str]], residuals: Sequence[Sequence[str]]
) -> Structure:
    """`items` are those that vary; the domains and residuals may name others."""
    members = {domain: np.isin(items, own) for domain, own in domains.items()}
    small = [domain for domain, own in members.items() if own.sum() < 2]
    notes = []
    if name == "unidimensional":
        members = {GENERAL: np.ones(len(items), dtype=bool)}
    elif name != "correlated" and GENERAL in members:
        raise ModelError(f"'{GENERAL}' is the name of this model's general factor. Rename that domain.")
    elif name == "bifactor":
        notes += [
            f"Domain {d} has fewer than two items that vary, so it has no specific factor." for d in small
        ]
        members = {domain: own for domain, own in members.items() if domain not in small}
        if not members or any(own.all() for own in members.values()):
            raise ModelError(
                "A bifactor model needs domains of two or more items, and no domain may hold all items."
            )
        notes += [
            f"Domain {domain} has two items, so their specific loadings are held equal in size."
            for domain, own in members.items()
            if own.sum() == 2
        ]
        members = {GENERAL: np.ones(len(items), dtype=bool)} | members
    elif small:
        raise ModelError(f"A factor needs at least two items that vary, and {listing(small)} has fewer.")
    elif name == "second_order":
        if len(members) < 2:
            raise ModelError("A second-order factor needs two or more domains.")
        if len(members) == 2:
            notes.append("The two domains' loadings on the second-order factor are held equal in size.")
        if len(members) <= 3:
            notes.append("With so few domains, a second-order model fits exactly as correlated factors do.")
        members = {GENERAL: np.zeros(len(items), dtype=bool)} | members
    pairs = {tuple(sorted(map(items.index, pair))) for pair in residuals if set(pair) <= set(items)}
    pattern = np.column_stack(list(members.values()))
    return Structure(
        name, tuple(items), tuple(members), pattern, tuple((i, j) for i, j in sorted(pairs)), tuple(notes)
    )


def lay_out(structure: Structure, sample: Sample) -> Layout:
    count, ordinal = len(structure.items), isinstance(sample, OrdinalSample)
    items, factors = range(count), range(count, count + len(structure.factors))
    entries = [
        ("loading", item, count + factor) for factor, item in np.argwhere(structure.pattern.T).tolist()
    ]
    if structure.name == "second_order":
        entries += [("loading", factor, count) for factor in factors[1:]]
    if structure.name == "correlated":
        entries += [("factor covariance", *pair) for pair in combinations(factors, 2)]
    entries += [("factor variance", factor, factor) for factor in factors]
    entries += [("residual covariance", *pair) for pair in structure.residuals]
    if not ordinal:
        entries += [("residual variance", item, item) for item in items]
    if len(sample.locations):
        entries += [("intercept", item, item) for item in items]
        entries += [("factor mean", factor, factor) for factor in factors]
        if ordinal:
            at = sample.location_items
            entries += [("scale", item, item) for item in items]
            entries += [("threshold", item, k - at.searchsorted(item)) for k, item in enumerate(at)]
    kinds, rows, columns = map(np.array, zip(*entries, strict=True))
    return Layout(structure.items, structure.factors, kinds, rows, columns, ordinal)


def configural(structure: Structure, samples: Sequence[Sample]) -> tuple[Model, list[Floats]]:
    """The model in which each group has its own parameters and standard factors, and its starts."""
    layout = lay_out(structure, samples[0])
    fixed_at = _FIXED_AT | ({"intercept": 0.0} if layout.ordinal else {})
    kinds = layout.kinds.tolist()
    constants = np.array([fixed_at.get(kind, 1.0) for kind in kinds])
    labels = np.array([-1 if kind in fixed_at else k for k, kind in enumerate(kinds)])
    # All groups start from the same loadings, so that their factors point the same way.
    pooled = np.average([s.correlations for s in samples], axis=0, weights=[s.n for s in samples])
    guesses = _guesses(structure, pooled)
    starts = [np.array([_start(layout, sample, *guess) for sample in samples]) for guess in guesses]
    factors = range(len(layout.items), len(layout.names))
    # A factor that is unrelated to the others and has two loadings determines only their product.
    for factor in {"bifactor": factors, "second_order": factors[:1]}.get(structure.name, ()):
        if len(own := np.flatnonzero(layout.columns[layout.parts[0]] == factor)) == 2:
            labels[own[1]], constants[own[1]] = own[0], np.copysign(1, starts[0][0, own].prod())
    by_group = np.where(labels < 0, -1, labels + len(labels) * np.arange(len(samples))[:, None])
    return Model(layout, samples, by_group, np.tile(constants, (len(samples), 1))), starts


def _guesses(structure: Structure, correlations: Floats) -> list[tuple[Floats, Floats]]:
    """Standardized loadings and factor correlations."""
    pattern, bifactor = structure.pattern, structure.name == "bifactor"
    loadings, identity = np.zeros(pattern.shape), np.eye(pattern.shape[1])
    if bifactor:
        between = pattern[:, 1:] @ pattern[:, 1:].T | np.eye(len(pattern), dtype=bool)
        loadings[:, :1] = principal_axes(correlations, 1, between, cycles=10, ceiling=0.8)
        correlations = correlations - loadings @ loadings.T
    for factor in structure.domains:
        own = np.flatnonzero(pattern[:, factor])
        loadings[own, factor] = principal_axes(correlations[np.ix_(own, own)], 1)[:, 0]
    if bifactor:  # a weak specific factor often has several minima, so a second start treats its items alike
        even = 0.35 * pattern * np.sign(loadings[:, :1])
        even[:, 0] = 0.9 * loadings[:, 0]
        return [(loadings, identity), (even, identity)]
    loadings /= np.maximum(pattern.sum(axis=1, keepdims=True), 1)
    sizes = np.maximum((loadings**2).sum(axis=0), 1e-9)
    between = loadings.T @ correlations @ loadings / np.outer(sizes, sizes)
    np.fill_diagonal(between, 1)
    # Shrunk until they are a correlation matrix with room to spare.
    shrinkage = 0.9 / max(1 - np.linalg.eigvalsh(between)[0], 0.9)
    return [(loadings, identity + shrinkage * (between - identity))]


def _start(layout: Layout, sample: Sample, loadings: Floats, correlations: Floats) -> Floats:
    count, sd = len(layout.items), np.sqrt(sample.matrix.diagonal())
    paths, covariances = np.zeros((2, len(layout.names), len(layout.names)))
    paths[:count, count:], covariances[count:, count:] = loadings * sd[:, None], correlations
    if layout.second_order.size:
        paths[count + 1 :, count] = principal_axes(correlations[1:, 1:], 1)[:, 0].clip(-0.9, 0.9)
    left = np.maximum(1 - ((loadings @ correlations) * loadings).sum(axis=1), 0.1)
    covariances[:count, :count] = np.diag(left * sd**2)
    start = np.where(layout.kinds == "scale", 1.0, 0.0)
    for part, matrix in zip(layout.parts, (paths, covariances), strict=False):
        start[part] = matrix[layout.rows[part], layout.columns[part]]
    start[layout.kinds == ("threshold" if layout.ordinal else "intercept")] = sample.locations
    return start
