"""The plan keys that every analysis shares, and how an analysis says what it needs of the data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from psychoval.data.instrument import TOTAL, Instrument
from psychoval.data.levels import fold
from psychoval.data.plans.base import Code, Direction, Many, Plan, PlanModel
from psychoval.data.privacy import FEWEST_PATIENTS
from psychoval.data.study.declared import Declaration
from psychoval.data.study.selection import Selection
from psychoval.data.study.source import DataPlan
from psychoval.errors import PlanError, listing, suggestion

EVERYONE, DOMAINS, WEIGHTED = "All patients", "domains", "weighted_"
NO_TOTAL = "Domains that run opposite ways have no total, unless 'instrument: total' gives its rule."
Share = Annotated[float, Field(ge=0, le=1)]


def _distinct(names: dict[float, str]) -> dict[float, str]:
    if len(set(names.values())) < len(names):
        raise ValueError("each level needs a name of its own")
    return names


LevelNames = Annotated[dict[float, str], AfterValidator(_distinct)]


class Measure(PlanModel):
    """A column beside the items."""

    label: str | None = None
    """Its name in the report."""
    higher_is: Direction | None = None
    """What a higher value means for the patient."""
    scores: Many[str] = ()
    """The scores that it is for: total, domains, or a domain's name. By default, all."""


class Criteria(PlanModel):
    """What each property must reach."""

    reliability: Share = 0.7
    """Alpha, omega and the retest ICC."""
    fewest_patients: int = Field(FEWEST_PATIENTS, ge=4)
    """An analysis or a group with fewer is not evaluable."""

    @classmethod
    def of(cls, plan: "StudyPlan") -> Self:
        """The plan's criteria, typed as the analysis that asks declared them."""
        assert isinstance(plan.criteria, cls)
        return plan.criteria


class StudyPlan(Plan):
    """An analysis subclasses this with its own keys, and `ValidationPlan` joins them all."""

    study: str = ""
    """The report's subtitle."""
    concept: str = ""
    """The concept of interest: what the instrument is meant to measure."""
    context_of_use: str = ""
    """In whom, where and for what its scores will be used."""
    objectives: Many[str] = ()
    """What this validation sets out to show."""
    data: DataPlan = DataPlan()
    instrument: Instrument
    baseline: str | None = None
    """By default the visit called Baseline, or else the first. Later ones are follow-ups."""
    scores: Many[str] = ()
    """From total, domains, a domain's name, and each of these after weighted_. The first is primary."""
    thresholds: dict[str, Annotated[float, Field(gt=0)]] = {}
    """By score, or for all domains: a prespecified improvement, in points."""
    figures: Many[str] = ()
    """The scores that get figures and the long tables. By default the primary one, or each of a few."""
    in_full: Many[str] = ()
    """The analyses whose every table and figure is printed, such as link; or all."""
    populations: dict[str, dict[str, Many[Code]]] = Field({}, max_length=20)
    """By name, the values that a patient must have in each column."""
    primary_population: str = EVERYONE
    """The population of the summary and the figures."""
    criteria: Criteria = Criteria()
    bootstrap: int = Field(2000, ge=100, le=100_000)
    """Resamples for the intervals of thresholds."""
    seed: int = Field(0, ge=0)

    @classmethod
    def of(cls, plan: "StudyPlan") -> Self:
        """The plan, typed as the analysis that asks declared its keys."""
        assert isinstance(plan, cls)
        return plan

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        if fold(EVERYONE) in map(fold, self.populations):
            raise ValueError(f"the population '{EVERYONE}' always exists; give yours another name")
        self.require_population(self.primary_population)
        self.require_scores("thresholds", self.thresholds)
        self.require_scores("figures", self.figures)
        for measures in self.measures:
            for column, measure in measures.items():
                self.require_scores(f"{column}: scores", measure.scores)
            if len(set(map(self.label_of, measures))) < len(measures):
                raise ValueError(f"each of {listing(measures)} needs a label of its own")
        return self

    def require_scores(self, key: str, names: Iterable[str]) -> None:
        known = [*self.instrument.score_names, DOMAINS]
        for name in names:
            if fold(name) not in map(fold, known):
                raise ValueError(f"'{key}' names '{name}', which is no score. {suggestion(name, known)}")

    def requested(self, domains: Sequence[str]) -> list[tuple[str, bool]]:
        """The name of each score in use, and whether it is weighted. `domains` may be exploratory."""
        known = {fold(name): [name] for name in [*self.instrument.score_names, *domains]}
        known.setdefault(DOMAINS, list(domains))
        choices = {name: (members, False) for name, members in known.items()}
        choices = {WEIGHTED + name: (members, True) for name, members in known.items()} | choices
        scores = []
        for name in self.scores or self.instrument.score_names:
            if fold(name) not in choices:
                advice = NO_TOTAL if fold(name) in (TOTAL, WEIGHTED + TOTAL) else suggestion(name, choices)
                raise PlanError(f"'scores' names '{name}', which is no score. {advice}")
            members, weighted = choices[fold(name)]
            scores += [(member, weighted) for member in members]
        return list(dict.fromkeys(scores))

    def threshold_of(self, score: str) -> float | None:
        given = {fold(name): points for name, points in self.thresholds.items()}
        return given.get(fold(score), given.get(DOMAINS) if self.is_domain(score) else None)

    def is_domain(self, score: str) -> bool:
        """Declared, or found by an exploratory model."""
        return score != TOTAL and score not in self.instrument.other_scores

    @property
    def scales_apart(self) -> bool:
        """Whether the scores are scales in their own right, and not the parts of one total."""
        scales = self.instrument.scales
        return (
            TOTAL not in scales
            or not scales[TOTAL].of_items
            or len({scale.higher_is for scale in scales.values() if scale.items}) > 1
            or any(measure.scores for measures in self.measures for measure in measures.values())
        )

    def require_population(self, name: str) -> None:
        if name not in self.population_names:
            raise ValueError(f"there is no population '{name}'. {suggestion(name, self.population_names)}")

    @property
    def population_names(self) -> list[str]:
        """The primary one first."""
        return sorted([EVERYONE, *self.populations], key=lambda name: name != self.primary_population)

    @property
    def measures(self) -> list[dict[str, Measure]]:
        keyed = (value for _, value in sorted(self) if isinstance(value, dict))
        return [group for group in keyed if all(isinstance(each, Measure) for each in group.values())]

    def label_of(self, column: str) -> str:
        """A column has one name in the report: its label under the first key, by the alphabet, with one."""
        measures = (group.get(column) for group in self.measures)
        return next((measure.label for measure in measures if measure and measure.label), column)


@dataclass(frozen=True)
class Need:
    """A column that an analysis reads. It is loaded, checked and, for table shells, made up from this."""

    column: str
    numeric: bool = False
    directed: bool = False  # the analysis needs to know which way the score runs
    arm: bool = False  # it must not change within a patient
    declared: Declaration | None = None  # the values that it may hold
    selections: Sequence[Selection] = ()  # values that the plan names, which must occur
    examples: Sequence[Any] = ()  # more values for the made-up data
    otherwise: Sequence[Any] = ()  # their values if the plan names none
    groups: bool = False  # its values name groups, so 101.1 and 101.10 are two
