"""What a reader of a total-score fit must be told."""

import numpy as np
import pandas as pd

from psychoval.errors import listing
from psychoval.longitudinal.mixed.estimation import Maximum
from psychoval.longitudinal.mixed.likelihood.population import WIDEST_LOGNORMAL, Population
from psychoval.results import Floats

PILED_UP = 0.05  # the share of scores at the scale's ends that biases a continuous model
FEWEST_IN_A_PILE = 5
# Standard errors in the search's own units, where 1 is the whole spread of the scores or a factor of e.
UNDETERMINED_SPREAD, UNDETERMINED_SHAPE = 10.0, 1e3


def share_at_ends(scores: Floats, score_range: tuple[int, int] | None) -> float:
    """Where the range isn't known, an end is a lowest or highest score that several rows share."""
    if score_range:
        return float(np.isin(scores, score_range).mean())
    counts = [int((scores == end).sum()) for end in (scores.min(), scores.max())]
    return sum(count for count in counts if count >= FEWEST_IN_A_PILE) / len(scores)


def piled_up(share: float) -> str:
    return (
        f"{share:.0%} of the scores are at an end of the scale. That biases a continuous model's parameters, "
        "so they have no intervals, and it flatters the OFV. Use a BI or the exact model."
    )


def flat_directions(maximum: Maximum) -> list[str]:
    """The parameters about which the information matrix says next to nothing.

    An additive one is left to the design's own check: far from a covariate's zero, an intercept is vague
    without harm. So is a spread on a ridge, and a correlation, which any small variance leaves open. A
    bounded parameter can't run away, and has a note of its own.
    """
    population, trajectory = maximum.likelihood.population, maximum.likelihood.trajectory
    of_drug = [name for effect in trajectory.drug_effects for name in effect.names if trajectory.limits]
    limits = [
        np.inf if trajectory.additive(k) or name in (*trajectory.limits, *of_drug) else UNDETERMINED_SHAPE
        for k, name in enumerate(trajectory.names)
    ]
    spreads = (population.parameters[k] for k in population.estimated[len(limits) :])
    limits += [UNDETERMINED_SPREAD if spread.kind == "positive" else np.inf for spread in spreads]
    limits += [np.inf if effect.lognormal else UNDETERMINED_SPREAD for effect in population.effects]
    errors = np.sqrt(np.diag(maximum.inverse))
    return [
        name for name, error, limit in zip(population.names, errors, limits, strict=False) if error > limit
    ]


def not_determined(names: list[str]) -> str:
    return (
        f"The model is not identified: these data don't determine {listing(names)}. The other estimates "
        "hold. Use fewer random effects, uncorrelated ones, or a simpler trajectory."
    )


def on_the_search(maximum: Maximum) -> list[str]:
    if maximum.problem:
        return [
            f"The fit failed: {maximum.problem}. Don't rely on it. Try fewer random effects, "
            "uncorrelated ones, or a simpler trajectory."
        ]
    gains = {name: maximum.point.value - fit.point.value for name, fit in maximum.without_weak.items()}
    notes = [
        f"{name} is weakly determined: it lowers the OFV by only {2 * gain:.1f}. Intervals and p-values are "
        "widened to hold without it as well."
        for name, gain in gains.items()
    ]
    notes += [
        f"{name} ended at or near a limit of its range: these data don't determine it. The "
        "fitted curve and the differences allow for that; the size that goes with it may be far off."
        for name in maximum.at_limits
    ]
    if maximum.quadrature_error > 0.25:
        notes.append(
            f"The OFV still moved by {2 * maximum.quadrature_error:.1f} at the last rise in nodes: "
            "the patients' random effects are far from normal."
        )
    return notes


def on_boundaries(params: pd.Series, declared: Population) -> tuple[list[str], list[str]]:
    """The estimates that lie on a limit, and a note on each that does or has vanished."""
    lognormal = {f"var_{effect.name}" for effect in declared.effects if effect.lognormal}
    at_limit, notes = [], []
    for name, value in params.items():
        correlation = name in declared.correlations
        if np.isnan(value) and not correlation:
            notes.append(f"{name} ended at zero, so it has no standard error.")
        elif correlation and abs(value) > 0.999:
            at_limit.append(str(name))
            notes.append(f"{name} ended at {value:.0f}: these data can't tell the two effects apart.")
        elif name in lognormal and value > 0.995 * WIDEST_LOGNORMAL**2:
            at_limit.append(str(name))
            notes.append(
                f"{name} ended at its limit of {WIDEST_LOGNORMAL**2:g}: a few patients carry the effect. "
                "The standard errors may be too small. Consider normal variability, or none."
            )
    return at_limit, notes
