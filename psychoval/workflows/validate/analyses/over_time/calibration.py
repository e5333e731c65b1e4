"""The calibration from all visits, whose banks the run writes."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from psychoval.data.instrument import TOTAL
from psychoval.errors import listing
from psychoval.over_time.fit import FitOverTime
from psychoval.report.document import Block, Column, Paragraph, Table
from psychoval.report.numbers import count, number
from psychoval.workflows.validate.analyses.item_models.analysis import Calibration
from psychoval.workflows.validate.analyses.item_models.each_scale import ScaleModels
from psychoval.workflows.validate.analysis import ITEM, LIMITS, ON_THE_FITTING, Analysis, Scope
from psychoval.workflows.validate.verdicts import span, table

SECTION = "Measurement over time"
LATENT = "mean mean_se variance variance_se correlation correlation_se"
LATENT_COLUMNS = (
    Column("mean", "Latent mean"),
    Column("mean_se", "SE"),
    Column("variance", "Variance"),
    Column("correlation", "r with baseline"),
)


@dataclass(frozen=True, eq=False)
class AllVisits(Analysis):
    name, section, topic, once, kept = "all_visits", SECTION, "Over time", True, "latent parameters"

    population: str
    fits: Mapping[str, FitOverTime | str]  # by scale; a reason in place of a fit
    latent: pd.DataFrame
    parameters: pd.DataFrame
    convergence: Sequence[Mapping[str, Any]] = ()
    notes: Sequence[str] = ()

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        whole, each = scope.result(Calibration), scope.result(ScaleModels)
        models = ({TOTAL: whole} if whole else {}) | dict(each.models if each else {})
        fits = {name: model.all_visits for name, model in models.items() if model.all_visits is not None}
        if not fits:
            return None
        latent, parameters, records, notes = [], [], [], []
        for name, fit in fits.items():
            problem = _problem(fit)
            records.append({"fit": f"All visits: {name}", "converged": not problem, "detail": problem})
            if isinstance(fit, FitOverTime) and not problem:
                own = fit.latent.reset_index().assign(scale=name, visit=_labels(scope, fit))
                latent += own.to_dict("records")
                parameters += fit.item_table().reset_index().assign(scale=name).to_dict("records")
                notes += [f"All visits, {name}: {note}" for note in fit.notes]
        return cls(
            models[next(iter(fits))].population,
            fits,
            table(latent, f"scale visit {LATENT}"),
            table(parameters, "scale item parameter estimate se ci_low ci_high"),
            records,
            notes,
        )

    def alerts(self, scope: Scope) -> Iterator[str]:
        if failed := [name for name, fit in self.fits.items() if _problem(fit)]:
            yield (
                f"{ON_THE_FITTING} the calibration from all visits gave no usable fit for "
                f"{listing(failed)}, so no bank is written from it."
            )

    def blocks(self, scope: Scope) -> Iterator[Block]:
        for name, fit in self.fits.items():
            if problem := _problem(fit):
                yield Paragraph(f"No bank from all visits is written for {name}. {problem}", alert=True)
        if self.latent.empty:
            return
        first = self.latent[self.latent["scale"] == self.latent["scale"].iloc[0]]
        fit = self.fits[first["scale"].iloc[0]]
        assert isinstance(fit, FitOverTime)
        scale = [Column("scale", "Scale", "text")] * (len(self.fits) > 1)
        heading, by_time = f"{self.population}; all visits; N = {count(fit.nobs)}", fit.by_time
        how = (
            "The latent mean and SD run along straight lines between these times, from N(0, 1) at the first. "
            "The SEs allow for each patient's repeated rows. Under dropout the means are of those who stayed."
            if by_time
            else "The baseline is N(0, 1). The visits' correlations allow for repeated patients."
        )
        yield Table(
            "all_visits_latent",
            "The latent variable over time, in the calibration from all visits",
            self.latent,
            [*scale, Column("visit", "Visit", "text"), *LATENT_COLUMNS[: 3 if by_time else 4]],
            f"By {first['visit'].iloc[-1]} the latent mean is {number(first['mean'].iloc[-1])}.",
            heading,
            [how],
        )
        slopes = self.parameters.loc[self.parameters["parameter"] == "a", "estimate"]
        footnotes = [
            "The bank files and the link have these parameters, of one factor: logit = a × theta + d. The "
            "checks of structure, fit and DIF, and any weighted scores, rest on the baseline."
        ]
        fitted = (fit for fit in self.fits.values() if isinstance(fit, FitOverTime))
        if freed := dict.fromkeys(item for fit in fitted for item in fit.freed["item"]):
            footnotes.append(f"For {listing(freed)}, which the plan frees, they are those of the baseline.")
        estimate = Column("estimate", "Estimate (95% CI)", 2, LIMITS)
        yield Table(
            "all_visits_parameters",
            "Item parameters from all visits",
            self.parameters,
            [*scale, ITEM, Column("parameter", "Parameter", "text"), estimate, Column("se", "SE")],
            f"The slopes are {span(slopes)}.",
            heading,
            footnotes,
        )


def _problem(fit: FitOverTime | str) -> str:
    return fit if isinstance(fit, str) else " ".join(fit.problems)


def _labels(scope: Scope, fit: FitOverTime) -> list[str]:
    if not fit.by_time:
        return list(fit.latent.index)
    if scope.data.times is None:
        return [scope.data.visits[round(place)] for place in fit.latent.index]
    return [f"Time {time:.3g}" for time in fit.latent.index]
