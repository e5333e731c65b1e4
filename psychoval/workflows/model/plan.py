"""The plan of `psychoval model`."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from psychoval.data.instrument import Instrument
from psychoval.data.plans.base import AlsoWritten, Code, Direction, Level, Many, Plan, PlanModel, PlanPath
from psychoval.data.privacy import FEWEST_PATIENTS
from psychoval.data.study.source import DataPlan
from psychoval.errors import suggestion
from psychoval.longitudinal.analysis import Analysis, Trajectory
from psychoval.longitudinal.checks.simulated import MOST_REPLICATES
from psychoval.longitudinal.mixed.refits import FEWEST_REFITS, MOST_REFITS
from psychoval.longitudinal.mmrm.fit import StandardErrors
from psychoval.longitudinal.mmrm.means import Margins
from psychoval.longitudinal.scores import NonInteger

MOST_MODELS = 30


class Time(PlanModel):
    """The time since baseline: (column - origin) / per, or a time for each visit."""

    column: str | None = None
    origin: float = 0.0
    """The column's value at baseline, such as study day 1."""
    per: float = Field(1.0, gt=0)
    """How many of the column's units make one of the model's, such as 365.25."""
    visits: dict[str, float] = {}
    """In place of a column: the time of each visit."""
    name: str | None = None
    """What formulas call it. By default the name of a column that is used as it is, or else 'time'."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if bool(self.column) == bool(self.visits):
            raise ValueError("give either 'column' or 'visits'")
        return self

    @property
    def label(self) -> str:
        return self.name or (self.column if self.column and (self.origin, self.per) == (0, 1) else "time")


class Arms(PlanModel):
    """The arms of a trial."""

    column: str
    reference: Code
    """The arm that the others are compared with."""
    randomised: bool = True
    """If not, the report says what a difference between the groups rests on."""


class ComparedModel(Analysis):
    """A model. Keys that it doesn't give come from the plan's `trajectory`."""

    name: str = ""
    """By default the model's, with what sets it apart."""
    baseline: Literal["covariate", "response"] = "covariate"
    """MMRM: the baseline score is a covariate at each later visit, or is modelled like the others."""
    standard_errors: StandardErrors = "model"
    """MMRM: a sandwich holds where the covariance is wrong."""
    margins: Margins = "equal"
    """MMRM: in least-squares means, the levels of other factors weigh equally or as they were observed."""
    contrasts: dict[str, Many[dict[str, float]]] = {}
    """MMRM, by name: weights by visit of the difference between arms; or a list of such, tested jointly."""

    @model_validator(mode="after")
    def _mmrm_keys_fit_the_model(self) -> Self:
        for key in ("baseline", "standard_errors", "margins", "contrasts"):
            if self.kind.is_mixed and getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"'{key}' doesn't apply to the {self.model} model")
        for name, rows in self.contrasts.items():
            if not rows or not all(any(row.values()) for row in rows):
                raise ValueError(f"each row of the contrast '{name}' needs a weight that isn't 0")
        return self

    @property
    def label(self) -> str:
        defaults = type(self).model_fields
        keys = ("covariance", "sd", "standard_errors", "drug_form")
        details = [getattr(self, key) for key in keys if getattr(self, key) != defaults[key].default]
        if "residual_sd" in (self.random or ()):
            details.append("varying SD")
        return self.name or (f"{self.model} ({', '.join(details)})" if details else self.model)


class DoseResponse(PlanModel):
    """Where the difference from no drug is given, for each expression in a dose."""

    doses: Many[Annotated[float, Field(gt=0)]] = Field((), max_length=50)
    """By default those that were given or, of an exposure, five percentiles."""
    times: Many[Annotated[float, Field(gt=0)]] = Field((), max_length=7)
    """By default the end."""


class Responders(PlanModel):
    """Responder rates under each mixed model, at the end."""

    threshold: float | None = Field(None, gt=0)
    """The least improvement from baseline, in points."""
    validation: PlanPath | None = None
    """In place of a number: an output folder of `validate`, whose threshold is taken."""
    score: str | None = None
    """That folder's name for the score, if it has several like this one."""
    higher_is: Direction | None = None
    """Of the score as the data hold it. By default as the plan, the instrument or that folder says."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if (self.threshold is None) == (self.validation is None):
            raise ValueError("give either 'threshold' or 'validation'")
        return self


class Intervals(PlanModel):
    """More intervals for each mixed model, from refitting it."""

    profile: bool = False
    """Whether to profile the likelihood."""
    parameters: Many[str] = ()
    """Those to profile. By default all."""
    bootstrap: int | None = Field(None, ge=FEWEST_REFITS, le=MOST_REFITS)
    """The number of fits to resampled patients."""

    @model_validator(mode="after")
    def _parameters_are_profiled(self) -> Self:
        if self.parameters and not self.profile:
            raise ValueError("'parameters' are those to profile, so they need 'profile: true'")
        return self


class Diagnostics(PlanModel):
    """The figures of a mixed model against its patients' own scores."""

    models: Many[str] = ()
    """Their names. By default the one with the lowest AIC."""
    covariates: Many[str] = Field((), max_length=5)
    """Columns to set the random effects against. By default the models' own."""
    individual_fits: int = Field(12, ge=0, le=20)
    """How many patients are drawn, without their names."""


def _written_as(key: str) -> Any:
    return BeforeValidator(lambda given: {key: given} if isinstance(given, str) else given)


class ModelPlan(Plan):
    """Models of one total score over time, fitted to the same rows and compared."""

    study: str = ""
    """The report's subtitle."""
    data: DataPlan
    score: str | None = None
    """The column of totals; or, with an instrument, one of its scores (by default the total)."""
    instrument: Instrument | None = None
    """Needed only to work out the score from the items."""
    baseline: Level | None = None
    """The baseline visit, or 'none'. By default the one that the data mark, such as Baseline or Month 0."""
    baseline_score: str | None = None
    """For rows that start after baseline: the column of baseline scores, which become a visit at time 0."""
    higher_is: Direction | None = None
    """Of the score as the data hold it. By default as the instrument or `responders` says."""
    reversed: bool | None = None
    """true turns the total round, to run the bank's way. false confirms that it already does."""
    non_integer: NonInteger = "error"
    """What becomes of a prorated total, in every model. 'error' lets continuous models take it as it is."""
    bank: PlanPath | None = None
    """Item parameters, relative to the plan. It may be left to --bank."""
    subscale: str | None = None
    """Of the bank."""
    lowest_code: int | None = None
    """Of every item, for a bank file that doesn't give it."""
    bank_variance: float | None = Field(None, gt=0)
    """The latent variance, for a bank's table whose slopes are all 1."""
    item_model: Literal["graded", "gpcm"] | None = None
    """For a bank's table that could hold either model."""
    bank_items: dict[str, str] = {}
    """For the items and joint models: the data's column for each bank item that is named otherwise."""
    score_range: tuple[int, int] | None = None
    """The lowest and highest possible score, where there is no bank or instrument."""
    time: Annotated[Time, _written_as("column"), AlsoWritten({"type": "string"})] | None = None
    """Needed for every model but an MMRM."""
    treatment: Arms | None = None
    reference: dict[str, Code] = {}
    """The first level of other text columns."""
    trajectory: Trajectory = Trajectory()
    """What the mixed models share."""
    models: Many[Annotated[ComparedModel, _written_as("model"), AlsoWritten({"type": "string"})]] = Field(
        min_length=1, max_length=MOST_MODELS
    )
    primary: str | None = None
    """The name of the model that the conclusion rests on. By default the first."""
    end: float | None = None
    """The time of the treatment difference. By default that of the last visit that every arm reaches."""
    end_values: dict[str, Level] = {}
    """The values there of covariates that change over time."""
    dose_response: DoseResponse | None = None
    responders: Responders | None = None
    intervals: Intervals = Intervals()
    diagnostics: Diagnostics = Diagnostics()
    held_out: dict[str, Many[Code]] = {}
    """Patients with one of these values in each column are not fitted, but give an OFV on new data."""
    dropout: bool = False
    """Report the hazard of dropout by arm and last score, and let the predictive checks' patients leave."""
    fewest_patients: int = Field(FEWEST_PATIENTS, ge=1)
    """Means and estimates that describe a smaller group are withheld."""
    replicates: int = Field(500, ge=100, le=MOST_REPLICATES)
    """Simulations behind each predictive check and the NPDE."""
    seed: int = Field(0, ge=0)

    @property
    def primary_model(self) -> str:
        return self.primary or self.models[0].label

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.score is None and self.instrument is None:
            raise ValueError("name the column of totals under 'score', or give the 'instrument'")
        if self.time is None and any(model.kind.is_mixed for model in self.models):
            raise ValueError("the mixed models need 'time': a column, or a time for each visit")
        if self.data.column_of("subject") is None and not self.data.wide_visits:
            raise ValueError("name the 'subject' column under 'data'")
        if self.treatment is None and any(model.contrasts for model in self.models):
            raise ValueError("'contrasts' are of the difference between arms, so they need 'treatment'")
        mixed = [model.label for model in self.models if model.kind.is_mixed]
        for key in ("dose_response", "responders", "intervals", "diagnostics"):
            if not mixed and getattr(self, key) != type(self).model_fields[key].default:
                raise ValueError(f"'{key}' needs a mixed model")
        if self.responders and self.treatment is None:
            raise ValueError("'responders' are by arm, so they need 'treatment'")
        for name in (name for name in self.diagnostics.models if name not in mixed):
            raise ValueError(f"diagnostics: no mixed model is called '{name}'. {suggestion(name, mixed)}")
        labels = [model.label for model in self.models]
        if self.primary_model not in labels:
            raise ValueError(
                f"primary: no model is called '{self.primary}'. {suggestion(self.primary, labels)}"
            )
        for label, times in Counter(labels).items():
            if times > 1:
                raise ValueError(f"two models are called '{label}'; give each a 'name'")
        return self
