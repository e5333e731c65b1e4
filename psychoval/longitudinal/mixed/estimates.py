"""A total-score model's parameters as they are reported: by name, on their own scales."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from psychoval.errors import listing
from psychoval.longitudinal.mixed import caveats
from psychoval.longitudinal.mixed.estimation import Maximum
from psychoval.longitudinal.mixed.likelihood.population import Population
from psychoval.longitudinal.mixed.slowing import DerivedSlowing
from psychoval.longitudinal.mixed.uncertainty import Uncertainty
from psychoval.longitudinal.written import ExpressionTrajectory, WrittenEffect
from psychoval.numerics.inference import correlation_interval
from psychoval.results import Floats

NO_EVIDENCE = 0.05


@dataclass(frozen=True, eq=False)
class Estimates:
    """`declared` still has the variances that ended at zero. The design can't tell the `confounded` apart."""

    uncertainty: Uncertainty
    declared: Population
    confounded: list[str]

    @property
    def n_params(self) -> int:
        return len(self.declared.names)

    @cached_property
    def undetermined(self) -> list[str]:
        maximum = self.uncertainty.maximum
        flat = [] if maximum.problem else caveats.flat_directions(maximum)
        return list(dict.fromkeys([*self.confounded, *flat]))

    @cached_property
    def params(self) -> pd.Series:
        values = pd.Series(self._found[0], self._names, name="estimate")
        return values.mask(self._names.isin(self.undetermined))

    @cached_property
    def covariance(self) -> pd.DataFrame:
        gradients = self._found[1]
        return pd.DataFrame(gradients @ self.uncertainty.covariance @ gradients.T, self._names, self._names)

    @cached_property
    def bse(self) -> pd.Series:
        if self.uncertainty.maximum.without_weak:
            return self.table(0.95)["se"]
        return pd.Series(np.sqrt(np.diag(self.covariance)), self._names, name="se")

    @property
    def drug_names(self) -> list[str]:
        return [p.name for p in self.declared.parameters if p.drug_effect] + list(self._slowing.reductions)

    @property
    def notes(self) -> list[str]:
        notes = caveats.on_the_search(self.uncertainty.maximum)
        if self.undetermined:
            notes.insert(0 if self.confounded else len(notes), caveats.not_determined(self.undetermined))
        notes += self._boundaries[1]
        if self._shapeless and (test := self.uncertainty.no_effect):
            notes.append(
                f"The test of no drug effect has p = {test.p_value:.2f}. Without an effect these data don't "
                f"determine {listing(self._shapeless)}, so no interval is given for that."
            )
        if (
            self._slowing.reductions
            and np.isnan(self._slowing_limits(0.95)).any()
            and not self.uncertainty.maximum.problem
        ):
            notes.append(
                "The untreated slope may be zero, so the slowing, which is a share of it, has no interval. "
                "Read slope_reduction or the difference between arms."
            )
        return notes

    def model_based(self) -> "Estimates":
        return replace(self, uncertainty=replace(self.uncertainty, robust=False))

    def table(self, level: float) -> pd.DataFrame:
        table = self.uncertainty.table(self._with_errors, level).set_axis(self._names)
        table["estimate"] = self.params
        spreads = self._names[
            len(self.uncertainty.maximum.likelihood.trajectory.names) + len(self._slowing.reductions) :
        ]
        margins = (table["ci_high"] - table["estimate"])[spreads]
        limits = [_limits(self.declared, name, self.params[name], margin) for name, margin in margins.items()]
        table.loc[spreads, ["ci_low", "ci_high"]] = np.reshape(limits, (-1, 2))
        table.loc[spreads, "p_value"] = np.nan
        for name in self.uncertainty.maximum.likelihood.trajectory.limits:
            margin = table.loc[name, "ci_high"] - self.params[name]
            table.loc[name, ["ci_low", "ci_high", "p_value"]] = (
                *_limits(self.declared, name, self.params[name], margin),
                np.nan,
            )
        if self.drug and (test := self.uncertainty.no_effect) and not self.uncertainty.maximum.problem:
            sizes = list(self.drug.sizes)
            table.loc[sizes] = (
                self.uncertainty.of_drug_effects(self._with_errors, level).set_axis(self._names).loc[sizes]
            )
            if len(sizes) == 1:
                table.loc[sizes, "p_value"] = test.p_value
        if slowings := list(self._slowing.reductions):
            table.loc[slowings, ["ci_low", "ci_high"]] = self._slowing_limits(level)
            table.loc[slowings, "p_value"] = table["p_value"][
                list(self._slowing.reductions.values())
            ].to_numpy()
        return table.drop(columns="df")

    def _slowing_limits(self, level: float) -> Floats:
        places = self._names.get_indexer(list(self._slowing.reductions.values()))
        if self.uncertainty.maximum.problem:
            return np.full((len(places), 2), np.nan)
        df = self.uncertainty.df(self._found[1][places])
        return self._slowing.limits(self.params, self.covariance, df, level)

    @property
    def drug(self) -> WrittenEffect | None:
        trajectory = self.uncertainty.maximum.likelihood.trajectory
        return trajectory.drug if isinstance(trajectory, ExpressionTrajectory) else None

    @property
    def _shapeless(self) -> tuple[str, ...]:
        """The parameters that shape a drug effect of which there is no evidence."""
        test = self.uncertainty.no_effect
        return self.drug.shapes if self.drug and test and test.p_value >= NO_EVIDENCE else ()

    @cached_property
    def _found(self) -> tuple[Floats, Floats]:
        return self._with_errors(self.uncertainty.maximum)

    @cached_property
    def _slowing(self) -> DerivedSlowing:
        own = self.uncertainty
        return DerivedSlowing.of(
            own.maximum.likelihood.trajectory, self.declared, own.columns, own.sample.records.frame
        )

    @cached_property
    def _names(self) -> pd.Index:
        """The trajectory's, those derived from them, a residual SD that had to be held, and the spreads."""
        count, names = len(self.uncertainty.maximum.likelihood.trajectory.names), self.declared.names
        held = [name for name in self.confounded if name not in names]
        return pd.Index([*names[:count], *self._slowing.reductions, *held, *names[count:]], name="parameter")

    @cached_property
    def _boundaries(self) -> tuple[list[str], list[str]]:
        population = self.uncertainty.maximum.likelihood.population
        values = pd.Series(population.reported(self.uncertainty.maximum.point.x)[0], population.names)
        known = [name for name in self.declared.names if name not in self.undetermined]
        return caveats.on_boundaries(values.reindex(known), self.declared)

    def at(self, maximum: Maximum) -> tuple[Floats, Floats]:
        """The values and their gradients by x. A variance that ended at zero has no gradient."""
        population = maximum.likelihood.population
        places = self._names.get_indexer(population.names)
        values = np.where(self._names.isin(self.declared.correlations), np.nan, 0.0)
        gradients = np.full((len(values), len(places)), np.nan)
        values[places], gradients.T[:, places] = population.reported(maximum.point.x)
        if self._slowing.reductions:
            places = self._names.get_indexer(list(self._slowing.reductions))
            values[places], by_params = self._slowing.ratios(pd.Series(values, self._names))
            gradients[places] = by_params @ np.nan_to_num(gradients)
        return values, gradients

    def _with_errors(self, maximum: Maximum) -> tuple[Floats, Floats]:
        values, gradients = self.at(maximum)
        open_ended = [*self._boundaries[0], *self.undetermined, *maximum.at_limits, *self._shapeless]
        gradients[self._names.isin(open_ended)] = np.nan
        return values, gradients


def _limits(declared: Population, name: str, value: float, margin: float) -> Floats:
    """Symmetric in a correlation's Fisher z, a variance's root, or an SD's logarithm."""
    margins = margin * np.array([-1, 1])
    if np.isnan(margin) or not value:
        return np.full(2, np.nan)
    if name in declared.correlations:
        return np.array(correlation_interval(value, margin / (1 - value**2)))
    if name in (*declared.variances, "sd_added"):
        return value * np.maximum(1 + margins / (2 * value), 0) ** 2
    return value * np.exp(np.minimum(margins / value, 100))
