"""`fit_efa`: full-information exploratory factor analysis."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from psychoval.errors import ModelError, PlanError, suggestion
from psychoval.irt.banks.bank import Bank
from psychoval.irt.fitting.estimation import estimate
from psychoval.irt.fitting.fit import Fit, estimation_notes
from psychoval.irt.fitting.model import Group, Model, check_identified
from psychoval.irt.fitting.problems import diagnose
from psychoval.irt.fitting.responses import Responses, prepare
from psychoval.irt.fitting.rotation import ROTATIONS, descend, rotate
from psychoval.irt.fitting.starts import Margins, completed, likely_loadings
from psychoval.irt.loadings import standardise
from psychoval.results import Floats

if TYPE_CHECKING:
    from psychoval.data.instrument import Instrument

MOST_FACTORS = 10


@dataclass(frozen=True, repr=False, eq=False)
class ExploratoryFit(Fit):
    """A `Fit` whose bank, loadings and standard errors are those of the rotated solution.

    Attributes
    ----------
    rotation : str
        The name of the rotation.
    """

    rotation: str
    transformation: Floats = field(repr=False)

    def domains(self, least: float = 0.3) -> dict[str, list[str]]:
        """Assign each item to the factor that it loads on most.

        Parameters
        ----------
        least : float
            An item whose largest loading is smaller in size belongs to no factor.

        Returns
        -------
        dict
            The items of each factor, as `fit_irt` takes them.
        """
        sizes = self.loadings.abs().dropna()
        strongest = sizes.idxmax(axis=1)[sizes.max(axis=1) >= least]
        return {
            factor: list(strongest.index[strongest == factor])
            for factor in sizes
            if (strongest == factor).any()
        }

    @cached_property
    def _rotation_derivatives(self) -> tuple[Floats, Floats]:
        """Of the rotated slopes and the correlations, with respect to each unrotated slope."""
        slopes = self.estimate.model.groups[0].parameters(self.estimate.x)[0]
        nudges = 1e-2 * np.eye(slopes.size).reshape(-1, *slopes.T.shape).mT
        moved = slopes + np.concatenate([nudges, -nudges])
        start = np.tile(self.transformation, (len(moved), 1, 1))
        turns = descend(standardise(moved, np.eye(slopes.shape[1])), start, self.rotation, 1e-7)[0]
        rotated, correlations = (
            np.subtract(*np.split(values, 2)) / 2e-2
            for values in (moved @ np.linalg.inv(turns).mT, turns.mT @ turns)
        )
        return rotated, correlations

    @cached_property
    def factor_correlation_se(self) -> pd.DataFrame:
        derivatives = self._rotation_derivatives[1]
        covariance = self.estimate.covariance[: len(derivatives), : len(derivatives)]
        return self._correlation_se(
            np.einsum("pij,pq,qij->ij", derivatives, covariance, derivatives, optimize=True)
        )

    def _jacobian(self) -> Floats:
        group, jacobian = self.estimate.model.groups[0], np.eye(len(self.estimate.x))
        slopes = group.slope_count
        jacobian[:slopes, :slopes] = self._rotation_derivatives[0].mT.reshape(slopes, slopes).T
        return jacobian[group.item_order]


def fit_efa(
    items: pd.DataFrame,
    instrument: "Instrument | None" = None,
    *,
    n_factors: int = 2,
    rotation: str = "quartimin",
    model: str | Mapping[str, str] = "graded",
    prior: float | None = None,
) -> ExploratoryFit:
    """Fit an exploratory item factor model, in which every item loads on every factor, and rotate it.

    Parameters
    ----------
    items : DataFrame
        One column an item and one row a patient, from pandas, polars or Arrow. Blanks are missing answers.
    instrument : Instrument, optional
        Declares the items, their categories, reversed items and missing codes; other columns are then
        ignored. Without it every column is an item, scored as it stands.
    n_factors : int
        How many factors. `parallel_analysis` suggests a number.
    rotation : {"quartimin", "geomin", "varimax"}
        Quartimin (oblique quartimax) and geomin let the factors correlate; varimax does not.
    model : {"graded", "gpcm"} or mapping
        The item model, for all items or by item. The graded model of a binary item is the 2PL.
    prior : float, optional
        The SD of a weak normal prior on the slopes, such as 3, which keeps them from running away.

    Returns
    -------
    ExploratoryFit

    References
    ----------
    Bock, R. D., Gibbons, R., & Muraki, E. (1988). Full-information item factor analysis. Applied
    Psychological Measurement, 12(3), 261-280.

    Examples
    --------
    >>> import psychoval as pv
    >>> baseline = pv.demo_trial().query("visit == 'Baseline'")
    >>> efa = pv.fit_efa(baseline.loc[:, "q01":"q10"], n_factors=2)
    >>> sorted(map(len, efa.domains().values()))
    [4, 6]
    """
    return explore(prepare(items, instrument, model), n_factors, rotation, prior)


def explore(responses: Responses, factors: int, rotation: str, prior: float | None) -> ExploratoryFit:
    if rotation not in ROTATIONS:
        raise PlanError(f"The rotation '{rotation}' is unknown. {suggestion(rotation, ROTATIONS)}")
    if not isinstance(factors, Integral) or not 1 <= factors <= MOST_FACTORS:
        raise ModelError(
            f"The number of factors must be a whole number from 1 to {MOST_FACTORS}, not {factors}."
        )
    count = len(responses.modelled)
    if factors > count:
        raise ModelError(f"{count} items do not identify {factors} factors.")
    size = count * factors + len(responses.boundaries.item)
    group = Group(responses.patterns, responses.design.pairs(), factors, np.arange(size), np.ones(size))
    specified = Model((group,), prior, rotatable=factors > 1)
    n_parameters = size - factors * (factors - 1) // 2
    check_identified(specified, n_parameters)
    margins = Margins.of(responses)
    starts = likely_loadings(
        completed(margins.correlations, responses.design, factors), factors, specified.nobs
    )
    found = estimate(specified, [margins.parameters(loadings) for loadings in starts])
    slopes, intercepts, _ = group.parameters(found.x)
    turn = rotate(standardise(slopes, np.eye(factors)), rotation)
    bank = Bank(
        responses.with_estimates(slopes @ np.linalg.inv(turn).T, intercepts),
        tuple(f"F{k + 1}" for k in range(factors)),
        "exploratory" if factors > 1 else "unidimensional",
        tuple(map(tuple, (turn.T @ turn).tolist())) if factors > 1 and rotation != "varimax" else (),
    )
    undetermined, problems = diagnose(found, responses, bank)
    return ExploratoryFit(
        bank=replace(bank, notes=problems, identified=False) if undetermined.any() else bank,
        llf=found.llf,
        nobs=int(specified.nobs),
        n_parameters=specified.determined_count(n_parameters),
        problems=problems,
        notes=(*problems, *responses.notes, *estimation_notes(found)),
        responses=responses,
        estimate=found,
        undetermined=undetermined,
        rotation=rotation,
        transformation=turn,
    )
