"""A model of dropout, and predictive checks in which simulated patients leave by it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from psychoval.data.privacy import FEWEST_PATIENTS
from psychoval.errors import PlanError, expect
from psychoval.longitudinal.analysis import Fit
from psychoval.longitudinal.checks.simulated import MOST_REPLICATES, PERCENTILES, PredictiveCheck
from psychoval.longitudinal.hazard import SCORE, HazardFit, fit_hazard
from psychoval.longitudinal.inference import t_table
from psychoval.longitudinal.mixed.fit import TotalScoreFit
from psychoval.longitudinal.mmrm.fit import MmrmFit
from psychoval.longitudinal.saved.layout import Layout
from psychoval.longitudinal.saved.saving import Setting, without_patients
from psychoval.results import Floats, Result
from psychoval.trials.fitted_design import Changes
from psychoval.trials.from_fit import FitSimulator

ROWS_AT_ONCE = 200_000
LIMITS = (50, 2.5, 97.5)


@dataclass(frozen=True, repr=False, eq=False)
class DropoutFit(Result):
    """The hazard of leaving a trial for good. See `fit_dropout`.

    Attributes
    ----------
    table : pandas.DataFrame
        The hazard_ratio of each arm against the reference, and of one point more in the last score, with
        ci_low, ci_high and p_value.
    by_arm : pandas.DataFrame
        The patients of each arm (n), and how many left before the last visit.
    notes : tuple of str
        Where the model had to be simplified.
    """

    table: pd.DataFrame
    by_arm: pd.DataFrame
    notes: tuple[str, ...]
    fit: Fit = field(repr=False)
    setting: Setting = field(repr=False)

    def heading(self) -> str:
        return f"Dropout: {self.by_arm['left'].sum():,} of {self.by_arm['n'].sum():,} patients left"

    def summary(self) -> pd.DataFrame:
        """The hazard ratios."""
        return self.table.set_index("term")

    def vpc(self, replicates: int = 500, seed: int = 0) -> PredictiveCheck:
        """The fit's visual predictive check by arm, against new trials whose patients drop out.

        Parameters
        ----------
        replicates : int
            How many times the study is simulated.
        seed : int
            Of the simulation.

        Returns
        -------
        PredictiveCheck
            With `table` and `plot`.
        """
        return check_with_dropout(self.fit, self.setting, replicates, seed)


def fit_dropout(fit: Fit, arm: str | None = None) -> DropoutFit:
    """Model who left the trial behind a fit, with the hazard on the arm and the last score.

    The hazards are proportional, with a free baseline between each two visits. `simulate_trial` uses the
    same model.

    Parameters
    ----------
    fit : TotalScoreFit or MmrmFit
        Its rows tell who was seen when. A patient has left who has no score at the last visit.
    arm : str, optional
        The column of arms, if the fit doesn't tell.

    Returns
    -------
    DropoutFit
        The hazard ratios, and a predictive check that allows for them.

    References
    ----------
    Prentice RL, Gloeckler LA (1978). Regression analysis of grouped survival data with application to
    breast cancer data. Biometrics 34, 57-67.

    Examples
    --------
    >>> import psychoval as pv
    >>> bank = pv.Bank(tuple(pv.Item(name, (1.5,), (0.0,), (0, 1), (0, 1)) for name in "abcdefgh"))
    >>> design = pv.Design(visits=[0, 1, 2], n=200, dropout={"rate": 0.3, "severity": 1})
    >>> fit = pv.fit_total_score("score ~ time", pv.simulate_trial(bank, design), "subject")
    >>> bool(pv.fit_dropout(fit).summary().loc["last score", "ci_low"] > 1)
    True
    """
    expect(fit, TotalScoreFit | MmrmFit, "Give a fit from fit_total_score or fit_mmrm")
    layout = Layout.of(fit, arm)
    found = fit_hazard(layout, fit.scores, FEWEST_PATIENTS)
    tables = hazard_ratios(layout, found), dropout_by_arm(layout, found)
    return DropoutFit(*tables, found.notes, fit, Setting(arm=arm, hazard=found.hazard))


def hazard_ratios(layout: Layout, found: HazardFit) -> pd.DataFrame:
    logs = t_table(found.effects["estimate"], found.effects["se"], 1e12)
    terms = [name if name == SCORE else f"{name} against {layout.arms[0]}" for name in found.effects.index]
    ratios = np.exp(logs[["estimate", "ci_low", "ci_high"]]).rename(columns={"estimate": "hazard_ratio"})
    return pd.DataFrame({"term": terms}).join(ratios).assign(p_value=logs["p_value"])


def dropout_by_arm(layout: Layout, found: HazardFit) -> pd.DataFrame:
    return pd.DataFrame({"arm": layout.arms, "n": layout.sizes, "left": found.left})


def check_with_dropout(fit: Fit, setting: Setting, replicates: int, seed: int) -> PredictiveCheck:
    """Each score counts at its nearest visit."""
    if not 1 <= replicates <= MOST_REPLICATES:
        raise PlanError(f"replicates may be from 1 to {MOST_REPLICATES:,}; not {replicates:,}.")
    saved, layout = without_patients(fit, 1, setting), Layout.of(fit, setting.arm, setting.visits)
    simulator, rng = FitSimulator(saved, Changes().design(saved.file)), np.random.default_rng(seed)
    observed, rows = layout.wide(fit.scores), []
    for position, (arm, size) in enumerate(saved.file.arms.items()):
        simulated = np.hstack(list(_percentiles(simulator, position, size, replicates, rng)))
        own = observed[layout.arm_of_patient == layout.arms.index(arm)]
        for name, scores in zip(layout.visits, own.T, strict=True):
            if name in saved.file.visits and len(scores := scores[~np.isnan(scores)]):
                spread = simulated[:, :, list(saved.file.visits).index(name)]
                limits = pd.DataFrame(spread.T).quantile(np.divide(LIMITS, 100)).to_numpy()
                cells = zip(PERCENTILES, np.percentile(scores, PERCENTILES), *limits, strict=True)
                rows += [(arm, layout.visits[name], len(scores), *cell) for cell in cells]
    names = ["group", "time", "n", "percentile", "observed", "simulated", "ci_low", "ci_high"]
    return PredictiveCheck(fit.model, layout.when, pd.DataFrame(rows, columns=names))


def _percentiles(
    simulator: FitSimulator, arm: int, size: int, replicates: int, rng: np.random.Generator
) -> Iterator[Floats]:
    """(percentiles, some of the replicates, visits), of the patients who are still there."""
    visits = len(simulator.design.times)
    for part in np.array_split(
        range(replicates), min(replicates, replicates * size * visits // ROWS_AT_ONCE + 1)
    ):
        members = np.full(len(part) * size, arm)
        scores = simulator.scores(simulator.patients(members, rng), rng)
        scores[~simulator.attended(members, scores, rng)] = np.nan
        ordered = np.sort(scores.reshape(len(part), size, visits), axis=1)  # those who left come last
        places = np.multiply.outer(
            np.divide(PERCENTILES, 100), np.maximum((~np.isnan(ordered)).sum(axis=1) - 1, 0)
        )
        below, above = (
            np.take_along_axis(ordered[None], way(places).astype(int)[:, :, None], axis=2)[:, :, 0]
            for way in (np.floor, np.ceil)
        )
        yield below + (above - below) * (places % 1)
