"""Running a validation plan."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import product

import pandas as pd

from psychoval.data.study.table import StudyData
from psychoval.errors import DataError
from psychoval.numerics.forks import cores, in_background
from psychoval.progress import announce
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.analyses import ANALYSES, COSTLY
from psychoval.workflows.validate.analyses.directions import refuse_contradictions
from psychoval.workflows.validate.analyses.item_models.analysis import Calibration
from psychoval.workflows.validate.analysis import Analysis, Scope, topic_of
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.loading import check_titles, screen_items
from psychoval.workflows.validate.occasions import by_occasion
from psychoval.workflows.validate.plan import ValidationPlan
from psychoval.workflows.validate.scores import make_scores, unit_scores
from psychoval.workflows.validate.verdicts import Row, fields_of


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """The primary score and the primary population come first."""

    plan: ValidationPlan
    data: StudyData
    visits: tuple[str, ...]
    baseline: str
    scores: list[Score]
    calibration: Calibration | None  # the item response models, on which weighted scores rest
    populations: list[Scope]
    notes: tuple[str, ...]

    def results(self, scope: Scope | None = None) -> list[Analysis]:
        """Those of one population, in the report's order. The primary one has the whole study's too."""
        scope = scope or self.populations[0]
        found = (scope.result(analysis) for analysis in ANALYSES if scope.primary or not analysis.once)
        return [result for result in found if result]

    def criteria(self) -> pd.DataFrame:
        """Every criterion, for each population and score."""
        return pd.DataFrame(
            {"population": scope.name, "score": score.name}
            | picked(criterion, "property criterion result status reason")
            | {"topic": topic_of(result)}
            for scope in self.populations
            for score in self.scores
            for result in self.results(scope)
            for criterion in result.judge(scope, score)
        )

    def stored(self, criteria: pd.DataFrame) -> Stored:
        """The content of results.json."""
        analyses: Stored = {}
        for scope in self.populations:
            for result in self.results(scope):
                own = result.stored() if result.once else {scope.name: result.stored()}
                analyses.setdefault(result.name, {}).update(own)
        return picked(self, "visits baseline notes") | {
            "fewest_patients": self.plan.criteria.fewest_patients,
            "populations": {scope.name: scope.size for scope in self.populations},
            "scores": [
                picked(score, "name label rule items higher_is range absent doubt") for score in self.scores
            ],
            "criteria": criteria,
            "analyses": analyses,
        }

    def patient_scores(self) -> pd.DataFrame:
        """A row for each subject and visit."""
        scores = pd.DataFrame({score.name: score.values for score in self.scores}, self.data.frame.index)
        visit = self.data.frame["visit"].cat.rename_categories(list(self.data.file_visits))
        return pd.concat([self.data.frame["subject"], visit, scores], axis=1)


def _screen(everyone: Cohort, scores: list[Score]) -> list[tuple[str, str]]:
    """Stop at items or measures that run the wrong way. Gives the pairs of items that are near copies."""
    copies = screen_items(everyone, {score.name: score.items for score in scores if score.scale.item_sign})
    if everyone.data.identifying is not None:  # the made-up data of table shells have no directions
        refuse_contradictions(everyone, scores)
    return copies


def run_validation(
    plan: ValidationPlan,
    data: StudyData,
    jobs: int | None = 1,
    scheduler: str | None = None,
    meanwhile: Callable[[], None] | None = None,
) -> Validation:
    """What can stop the run is checked before the models are fitted. `jobs` serve the bootstrap.

    `meanwhile` is called once the costly analyses have started.
    """
    data = by_occasion(plan, data).with_worded_visits(plan.data.column_of("visit") or "")
    everyone = Cohort.whole(plan, data)
    if not everyone.visits:
        raise DataError("No item has an answer. Check the items' names, labels and missing codes.")
    if everyone.baseline not in everyone.visits:
        raise DataError(
            f"No item has an answer at the baseline, {everyone.baseline}. Name another 'baseline'."
        )
    cohorts = [everyone.population(name) for name in plan.population_names]
    check_titles(everyone)
    for analysis in ANALYSES:
        analysis.check(everyone)
    declared = unit_scores(everyone)
    copies = _screen(everyone, declared)

    # A model on which a score rests runs as that score is made, and sees no score.
    scopes: list[Scope] = []
    shared: Row = {"scores": [], "copies": copies, "populations": scopes, "found": {}, "started": {}}
    scopes += [Scope(**fields_of(cohort), **shared, jobs=jobs, scheduler=scheduler) for cohort in cohorts]
    scores, notes = make_scores(scopes[0])
    shared["scores"] += scores
    # An exploratory domain takes its items by the size of their loadings, whatever the sign.
    screened = {score.name for score in declared}
    if found := [score.unit for score in scores if score.unit.name not in screened]:
        _screen(everyone, found)
    _run_analyses(scopes, meanwhile)
    calibration = scopes[0].result(Calibration)
    return Validation(
        plan, data, data.visits, everyone.baseline, scores, calibration, scopes, (*data.notes, *notes)
    )


def _run_analyses(scopes: list[Scope], meanwhile: Callable[[], None] | None) -> None:
    """The costly ones go to other cores, unless the bootstrap has workers of its own."""
    primary = scopes[0]
    costly = {
        (analysis, scope.name): partial(analysis.run, scope)
        for analysis in COSTLY
        for scope in (scopes[:1] if analysis.once else scopes)
        if (analysis, scope.name) not in primary.found
    }
    workers = cores() if primary.jobs == 1 and primary.scheduler is None else 1
    announce("Reliability, validity and change")
    with in_background(list(costly.values()), workers) as awaited:
        primary.started.update(zip(costly, awaited, strict=True))
        if meanwhile:
            meanwhile()
        for analysis, scope in product(sorted(ANALYSES, key=COSTLY.__contains__), scopes):
            scope.result(analysis)
