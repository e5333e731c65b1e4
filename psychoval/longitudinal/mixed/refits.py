"""Intervals from refitting a total-score model: along one parameter, or to resampled patients."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from psychoval.errors import ModelError, PlanError, suggestion
from psychoval.longitudinal.mixed.estimates import Estimates
from psychoval.longitudinal.mixed.estimation import (
    CLIMB_STEPS,
    GAIN_LEFT,
    Maximum,
    first_inverse,
    maximise,
)
from psychoval.longitudinal.mixed.likelihood.blocks import blocks_of
from psychoval.longitudinal.mixed.likelihood.levels import Likelihood
from psychoval.longitudinal.mixed.likelihood.population import WIDEST_LOGNORMAL, Population
from psychoval.longitudinal.mixed.uncertainty import Estimator
from psychoval.longitudinal.records import Records
from psychoval.numerics.inference import t_critical
from psychoval.numerics.optimiser import Point, ascend
from psychoval.numerics.parallel import run_replicates
from psychoval.results import Floats, Ints

ON_THE_MARK = 0.005  # in the root of the deviance, so about 0.005 SE
MOST_STEPS = 20
FEWEST_REFITS = 40
MOST_REFITS = 10_000
LEAST_CONVERGED = 0.8  # the share of resamples whose fits an interval needs


@dataclass(frozen=True)
class Workers:
    jobs: int | None = 1
    scheduler: str | None = None


def profiled(estimates: Estimates) -> list[str]:
    """The parameters that the search moves one by one: no correlation, derived value or variance at zero."""
    searched = estimates.uncertainty.maximum.likelihood.population
    names = set(searched.names) - set(searched.correlations)
    return [name for name in estimates.params.index if name in names]


def profile(
    estimates: Estimates, names: Sequence[str] | None, level: float, workers: Workers
) -> pd.DataFrame:
    """`TotalScoreFit.profile` documents it."""
    uncertainty, wald = estimates.uncertainty, estimates.table(level)
    maximum, searched = uncertainty.maximum, uncertainty.maximum.likelihood.population.names
    possible = profiled(estimates)
    names = possible if names is None else [names] if isinstance(names, str) else list(names)
    for name in (name for name in names if name not in possible):
        raise PlanError(f"'{name}' is no parameter that can be profiled. {suggestion(name, possible)}")
    places = [searched.index(name) for name in names]
    # A sandwich says how far the likelihood overstates what is known, so the deviance is scaled by it.
    scales = np.sqrt(np.diag(uncertainty.covariance) / np.diag(maximum.inverse))[places]
    df = uncertainty.df(np.eye(len(searched))[places]) if uncertainty.robust else 1e9
    roots = t_critical(df, level) * scales
    likelihood, x = _with_bounds(maximum, estimates.declared)
    nodes = next(
        own
        for own in range(likelihood.levels)
        if own == likelihood.levels - 1
        or abs(likelihood(own, x).value - maximum.point.value) < likelihood.tolerance
    )
    top = _climbed(likelihood, nodes, x, None)
    task = partial(_limit, likelihood, nodes, top, dict(zip(places, roots, strict=True)))
    keys = [(place, side) for place in places for side in (0, 1)]
    found = dict(run_replicates(task, keys, 0, workers.jobs, workers.scheduler))
    limits = np.sort(np.reshape([found[key] for key in keys], (-1, 2)), axis=1)
    table = wald.loc[names, ["estimate"]].assign(ci_low=limits[:, 0], ci_high=limits[:, 1])
    return _without_a_claim(table.replace([-np.inf, np.inf], np.nan), estimates, level)


def _limit(
    likelihood: Likelihood,
    nodes: int,
    top: Point,
    roots: dict[int, float],
    key: tuple[int, int],
    rng: np.random.Generator,
) -> float:
    """Where the root of the deviance reaches its mark on one side; infinite if it never does."""
    (k, side), population = key, likelihood.population
    likelihood, mark, way = likelihood.of(population), roots[k], 2 * side - 1
    end = _range(population, k, top.x[k])[side]
    inverse, inside, outside = first_inverse(top), top, None
    wanted = top.x[k] + way * mark * np.sqrt(inverse[k, k])
    for _ in range(MOST_STEPS):
        x = inside.x.copy()
        x[k] = min(wanted, end) if side else max(wanted, end)
        point = _climbed(likelihood, nodes, x, k)
        root = np.sqrt(2 * max(top.value - point.value, 0))
        value = float(population.reported(point.x)[0][k])
        if abs(root - mark) < ON_THE_MARK:
            return value
        if root > mark:
            outside = x[k]
        elif x[k] == end:
            break
        else:
            inside = point
        # Newton's step on the root, kept within what is known: at most twice as far, or between the two.
        far = outside if outside is not None else top.x[k] + 2 * (inside.x[k] - top.x[k])
        with np.errstate(all="ignore"):
            wanted = x[k] - (mark - root) * root / point.gradient[k]
        if not way * inside.x[k] < way * wanted < way * far:
            wanted = far if outside is None else (inside.x[k] + outside) / 2
    value, estimate = (population.reported(own.x)[0][k] for own in (inside, top))
    if outside is not None or (inside.x[k] == 0 and k in population.vanishing()):
        return float(value)
    rising = value - estimate or way * population.reported(top.x)[1][k, k]
    return float(np.copysign(np.inf, rising))


def _range(population: Population, k: int, x: float) -> tuple[float, float]:
    """The stretch of the search's number about x in which the parameter only rises or only falls."""
    count = len(population.estimated)
    if k in population.vanishing():
        folded = k >= count and population.effects[k - count].lognormal
        quarter = WIDEST_LOGNORMAL * np.pi / 2
        if folded:
            return np.floor(x / quarter) * quarter, (np.floor(x / quarter) + 1) * quarter
        return (0, np.inf) if x > 0 else (-np.inf, 0)
    if population.parameters[population.estimated[k]].kind == "bounded":
        middle = np.pi * np.round(x / np.pi)
        return middle - np.pi / 2, middle + np.pi / 2
    return -np.inf, np.inf


def _climbed(likelihood: Likelihood, nodes: int, x: Floats, held: int | None) -> Point:
    point = likelihood(nodes, x)
    for _ in range(2):  # the second starts from a fresh information, which confirms the first
        inverse = first_inverse(point, np.arange(len(x)) != held)
        point = ascend(partial(likelihood, nodes), point, inverse, GAIN_LEFT, CLIMB_STEPS)[0]
    return point


def _with_bounds(maximum: Maximum, declared: Population) -> tuple[Likelihood, Floats]:
    """The fit's likelihood and its maximum, with the parameters that ended on a limit bounded again."""
    population, x = maximum.likelihood.population, maximum.point.x.copy()
    parameters = list(population.parameters)
    for k in map(population.names.index, maximum.at_limits):
        parameters[k] = replace(declared.parameters[k], value=parameters[k].value)
        x[k] = parameters[k].start
    return maximum.likelihood.of(replace(population, parameters=tuple(parameters))), x


def bootstrap(
    estimates: Estimates,
    strata: Ints,
    differences: tuple[list[str], Estimator] | None,
    replicates: int,
    seed: int,
    level: float,
    workers: Workers,
) -> pd.DataFrame:
    """`TotalScoreFit.bootstrap` documents it. `strata` are by patient, and `differences` has names first."""
    if not FEWEST_REFITS <= replicates <= MOST_REFITS:
        raise PlanError(f"A bootstrap has {FEWEST_REFITS} to {MOST_REFITS:,} replicates, not {replicates}.")
    maximum, table = estimates.uncertainty.maximum, estimates.table(level)[["estimate"]]
    names, estimator = differences or ([], None)
    if estimator:
        table = pd.concat([table, pd.DataFrame({"estimate": estimator(maximum)[0]}, names)])
    task = partial(_refit, estimates, strata, estimator)
    found = dict(run_replicates(task, range(replicates), seed, workers.jobs, workers.scheduler))
    draws = pd.DataFrame([found[k] for k in range(replicates) if found[k] is not None], columns=table.index)
    tail, counts = (1 - level) / 2, draws.count()
    summary = pd.DataFrame(
        {"se": draws.std(), "ci_low": draws.quantile(tail), "ci_high": draws.quantile(1 - tail)}
    )
    table = table.join(summary[counts >= LEAST_CONVERGED * replicates]).assign(replicates=counts)
    return _without_a_claim(table.rename_axis("parameter"), estimates, level, names)


def _refit(
    estimates: Estimates, strata: Ints, estimator: Estimator | None, key: int, rng: np.random.Generator
) -> Floats | None:
    uncertainty, declared = estimates.uncertainty, estimates.declared
    records, (own, x) = uncertainty.sample.records, _with_bounds(uncertainty.maximum, declared)
    members = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
    drawn = np.concatenate([rng.choice(patients, len(patients)) for patients in members])
    padded, real = records.padded(drawn)
    rows, patient = padded.T[real.T], np.repeat(np.arange(len(drawn)), records.counts[drawn])
    resampled = Records(records.frame.iloc[rows], rows, patient, pd.RangeIndex(len(drawn)), ())
    blocks = blocks_of(resampled, uncertainty.columns[:, rows], uncertainty.sample.coded[:, rows])
    # A variance that ended at zero gets a new chance.
    kept = {effect.name: effect for effect in own.population.effects}
    population = replace(declared, effects=tuple(kept.get(e.name, e) for e in declared.effects)).nested()
    start = dict(zip(population.names, population.start, strict=True))
    start |= dict(zip(own.population.names, x, strict=True))
    try:
        maximum = maximise(
            Likelihood(own.trajectory, own.density, population, blocks, own.normal, own.nodes), start
        )
    except (ModelError, np.linalg.LinAlgError):
        return None
    if maximum.problem:
        return None
    return np.append(estimates.at(maximum)[0], estimator(maximum)[0] if estimator else [])


def _without_a_claim(
    table: pd.DataFrame, estimates: Estimates, level: float, differences: Sequence[str] = ()
) -> pd.DataFrame:
    """As everywhere, a drug effect's interval reaches zero unless the test of no effect rejects."""
    test = estimates.uncertainty.no_effect
    if estimates.drug and test and test.p_value >= 1 - level:
        effects = table.index.isin([*estimates.drug.sizes, *differences])
        table.loc[effects, "ci_low"] = np.minimum(table.loc[effects, "ci_low"], 0)
        table.loc[effects, "ci_high"] = np.maximum(table.loc[effects, "ci_high"], 0)
    return table
