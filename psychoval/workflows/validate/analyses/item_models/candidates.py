"""A model that was tried, and the tables and criteria that compare such models."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar

import numpy as np
import pandas as pd

from psychoval.diagnostics.c2 import GlobalFit, global_fit
from psychoval.diagnostics.dependence import LocalDependence, local_dependence
from psychoval.diagnostics.modification import Modifications
from psychoval.diagnostics.reliability import Omega, omega
from psychoval.diagnostics.s_x2 import ItemFit, item_fit
from psychoval.errors import ModelError, NotEvaluableError, listing
from psychoval.irt.fitting.exploratory import ExploratoryFit
from psychoval.irt.fitting.fit import Fit, restraint_notes
from psychoval.irt.fitting.responses import Responses
from psychoval.numerics.forks import cores, in_background
from psychoval.progress import announce
from psychoval.report.document import Column, Paragraph
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.analyses.item_models.plan import IrtCriteria
from psychoval.workflows.validate.verdicts import Criterion

T = TypeVar("T")
MANY_ANSWERS = 30_000
LEAST_CFI, MOST_SRMSR = 0.95, 0.08
RMSEA = Column("rmsea", "RMSEA (90% CI)", 3, ("rmsea_low", "rmsea_high"))
STATE = Column("state", "Converged", "result")
FIT_COLUMNS = [
    Column("model", "Model", "text"),
    Column("statistic", "C2", 1),
    Column("df", "df", "count"),
    Column("p_value", "p", "p"),
    RMSEA,
    Column("cfi", "CFI", 3),
    Column("tli", "TLI", 3),
    Column("srmsr", "SRMSR", 3),
]
LIKELIHOOD_COLUMNS = [
    Column("model", "Model", "text"),
    STATE,
    Column("n_parameters", "Parameters", "count"),
    Column("llf", "Log-likelihood", 1),
    Column("aic", "AIC", 1),
    Column("bic", "BIC", 1),
    Column("dependent_pairs", "LD pairs", "count"),
    Column("largest_slope", "Largest slope", 2),
]
C2_FOOTNOTE = (
    "Full-information marginal maximum likelihood. C2 tests each item's margins and one product moment for "
    "each pair. With missing answers each moment uses all patients who have it. CFI and TLI compare with "
    "independent items; SRMSR is the root mean square of the residual correlations."
)


@dataclass(frozen=True, eq=False)
class Candidate:
    """`reason` says why there is no fit, or no C2."""

    name: str
    fit: Fit | None = None
    overall: GlobalFit | None = None
    reason: str = ""

    @classmethod
    def tried(cls, name: str, fitter: Callable[[], Fit]) -> "Candidate":
        announce(f"Fitting: {name}")
        fit = None
        try:
            fit = fitter()
            if fit.undetermined.items.all():
                return cls(name, reason=" ".join(fit.problems))
            return cls(name, fit, global_fit(fit))
        except (ModelError, NotEvaluableError) as error:
            return cls(name, fit, None, str(error))

    @property
    def sound(self) -> bool:
        return self.fit is not None and self.fit.converged

    @property
    def identified(self) -> bool:
        return self.fit is not None and self.fit.identified

    @property
    def saturated(self) -> bool:
        """With free slopes, three items leave C2 nothing to test."""
        return self.fit is not None and self.overall is None and len(self.fit.responses.names) == 3

    @cached_property
    def dependence(self) -> LocalDependence:
        assert self.fit
        return local_dependence(self.fit)

    @cached_property
    def item_fit(self) -> ItemFit | str:
        return or_reason(partial(item_fit, self.fit)) if self.fit else self.reason

    @cached_property
    def indices(self) -> Omega:
        assert self.fit
        return omega(self.fit)

    @property
    def bic(self) -> float:
        return self.fit.bic if self.fit else np.inf

    @cached_property
    def modifications(self) -> Modifications | str:
        return or_reason(partial(Modifications.of, self.fit)) if self.fit else self.reason

    def close(self, criteria: IrtCriteria) -> bool:
        return self.overall is not None and self.overall.rmsea < criteria.most_rmsea

    def rejected(self, criteria: IrtCriteria) -> bool:
        return self.overall is not None and self.overall.p_value < criteria.false_discovery_rate

    def fits(self, criteria: IrtCriteria) -> bool:
        """Well enough to look no further. In a small study chance alone often gives a high RMSEA."""
        by_chance = self.overall is not None and criteria.rmsea is None and not self.rejected(criteria)
        return self.close(criteria) or by_chance

    def sufficient(self, criteria: IrtCriteria) -> bool:
        """By the plan's RMSEA, or else by any of COSMIN's indices."""
        if (overall := self.overall) is None or criteria.rmsea:
            return self.close(criteria)
        # Against unrelated items that fit too, the TLI can take any value.
        relative = max(overall.cfi, overall.tli if overall.tli <= 1 else 0) > LEAST_CFI
        return self.close(criteria) or relative or overall.srmsr < MOST_SRMSR

    def rmsea_text(self, criteria: IrtCriteria) -> str:
        """With the decimals that it takes to see which side of the criterion it is on."""
        if self.overall is None:
            return "C2 not evaluable"
        return (
            f"RMSEA {self.overall.rmsea:.{3 + 2 * (abs(self.overall.rmsea - criteria.most_rmsea) < 5e-4)}f}"
        )

    def stored(self) -> Stored:
        fit, overall = self.fit, self.overall
        return {
            "name": self.name,
            "fit": fit and _stored_fit(fit),
            "overall": overall and picked(overall, f"{FIT_INDICES} n notes"),
            "reason": self.reason,
        }


FIT_INDICES = "statistic df p_value rmsea rmsea_low rmsea_high cfi tli srmsr"


def _stored_fit(fit: Fit) -> Stored:
    bank = picked(fit.bank, "name structure factors correlations domains theta_sd notes")
    bank["items"] = [
        picked(item, "name slopes intercepts codes levels model reversed missing_codes lower_asymptote")
        for item in fit.bank.items
    ]
    rotation = " rotation" if isinstance(fit, ExploratoryFit) else ""
    return {"bank": bank} | picked(fit, f"llf nobs n_parameters problems notes{rotation}")


def tried_in_turn(
    fitters: Mapping[str, Callable[[], Fit]], responses: Responses, ahead: bool = True
) -> Iterator[Candidate]:
    """With `ahead`, the fits of a large study are made side by side while the first are tested."""
    workers = cores() if ahead and responses.categories.size > MANY_ANSWERS else 1
    with in_background(list(fitters.values()), workers) as awaited:
        yield from map(Candidate.tried, fitters, awaited)


def or_reason(analysis: Callable[[], T]) -> T | str:
    try:
        return analysis()
    except (ModelError, NotEvaluableError) as error:
        return str(error)


def steepest_slopes(fit: Fit) -> pd.Series:
    """By item; NaN where the data don't determine them."""
    steepest = pd.Series({item.name: max(map(abs, item.slopes)) for item in fit.bank.modelled})
    return steepest.mask(fit.undetermined.items)


def comparison(candidates: Sequence[Candidate], criteria: IrtCriteria) -> pd.DataFrame:
    """A row for each model that could be fitted."""
    rows = []
    for candidate in candidates:
        if fit := candidate.fit:
            dependence = candidate.dependence.table["standardized"]
            rows.append(
                {"model": candidate.name}
                | {
                    name: getattr(fit, name)
                    for name in ("converged", "nobs", "n_parameters", "llf", "aic", "bic")
                }
                | {name: getattr(candidate.overall, name, np.nan) for name in FIT_INDICES.split()}
                | {
                    "dependent_pairs": int((dependence > criteria.most_ld).sum()),
                    "largest_slope": steepest_slopes(fit).max(),
                    "note": " ".join([*fit.problems, candidate.reason]).strip(),
                }
            )
    return pd.DataFrame(rows)


def lowest_bic(candidates: Sequence[Candidate]) -> tuple[Candidate, str]:
    if sound := [candidate for candidate in candidates if candidate.sound]:
        return min(
            sound, key=lambda model: model.bic
        ), "none is shown to fit, and it has the lowest BIC of those that converged"
    return candidates[0], "no model with free slopes converged, and it is the simplest"


def for_every_item(judged: Criterion, p_values: pd.Series) -> Criterion:
    """A criterion for every item is met only if each was tested."""
    untested = listing(p_values.index[p_values.isna()])
    return judged.doubted(f"Could not be tested: {untested}." if untested else "")


def lowest_criteria(table: pd.DataFrame) -> str:
    """The finding of a table of likelihoods."""
    if len(table) == 1:
        return "Only this model was fitted."
    aic, bic = (table["model"][table[criterion].idxmin()] for criterion in ("aic", "bic"))
    if aic == bic:
        return f"Both the AIC and the BIC favour the model “{aic}”."
    return f"The AIC favours the model “{aic}”, and the BIC “{bic}”."


def with_state(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(state=table["converged"].map({True: "yes", False: "NO"}))


def warnings_about(models: Iterable[Candidate], used: Candidate | None = None) -> list[Paragraph]:
    """What failed, and what could not be computed. It is an alert only for the model that is `used`."""
    paragraphs = []
    for model in models:
        if model.fit and model.fit.problems:
            state = "can't be trusted" if used is None or model is used else "was set aside"
            text = f"{model.name} {state}. {' '.join(model.fit.problems)}"
            paragraphs.append(Paragraph(text, alert=used is None or model is used))
        elif model.fit and model is not used:
            paragraphs += [
                Paragraph(f"{model.name}: {note}")
                for note in restraint_notes(model.fit.estimate, model.fit.responses.names)
            ]
        if model.reason:
            paragraphs.append(
                Paragraph(f"{model.name}: {'C2 is ' if model.fit else ''}not evaluable. {model.reason}")
            )
    return paragraphs


def correlation_table(correlations: pd.DataFrame) -> tuple[pd.DataFrame, list[Column]]:
    frame = correlations.add_prefix("r_").reset_index()
    return frame, [Column("factor", "Factor", "text"), *(Column(f"r_{name}", name) for name in correlations)]
