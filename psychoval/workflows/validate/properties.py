"""COSMIN's measurement properties, and how a score's criteria rate each; see docs/conclusions.md."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.verdicts import (
    DECISIVE,
    MET,
    MINOR,
    NOT_EVALUABLE,
    NOT_MET,
    Criterion,
    not_evaluable,
)

CONTENT, STRUCTURE, CONSISTENCY = "content validity", "structural validity", "internal consistency"
INVARIANCE, RELIABILITY, ERROR = "measurement invariance", "reliability", "measurement error"
CRITERION, CONSTRUCT, RESPONSIVENESS = "criterion validity", "construct validity", "responsiveness"
RANGE, MEANINGFUL_CHANGE = "range of measurement", "meaningful change"
# In the order of the report, each with what a study lacks if it has no criterion for it.
PROPERTIES = {
    CONTENT: "it needs interviews with patients",
    STRUCTURE: "no model of the items was tested",
    CONSISTENCY: "the answers to the items were not analysed",
    INVARIANCE: "the items were not compared between groups or visits",
    RELIABILITY: "there is no retest",
    ERROR: "there is no retest",
    CRITERION: "there is no gold standard",
    CONSTRUCT: "there is no related measure or known group",
    RESPONSIVENESS: "there is no other measure of change",
    RANGE: "the score has no floor or ceiling to judge",
    MEANINGFUL_CHANGE: "there is no anchor",
}
OF_SEVERAL_ITEMS, OF_HYPOTHESES = (STRUCTURE, CONSISTENCY, INVARIANCE), (CONSTRUCT, RESPONSIVENESS)
OVER_TIME = "Invariance over time"  # the one criterion of invariance that needs no groups
NO_THRESHOLD = "There is no threshold for meaningful change to compare it with."
CONFIRMED = 0.75  # the share of the hypotheses that COSMIN asks for
SUFFICIENT, INSUFFICIENT, INDETERMINATE = "sufficient", "insufficient", "indeterminate"
NOT_STUDIED, NOT_APPLICABLE = "not studied", "not applicable"


@dataclass(frozen=True)
class Property:
    """One property of one score, and the criteria that bear on it."""

    name: str
    criteria: Sequence[Criterion]
    applies: bool = True
    unmet_premise: str = ""  # why it can't be sufficient, whatever its criteria say

    def having(self, status: str) -> list[Criterion]:
        return [row for row in self.criteria if row.status == status]

    @cached_property
    def judged(self) -> list[Criterion]:
        return [row for row in self.criteria if row.status != NOT_EVALUABLE and not row.excused]

    @cached_property
    def _main(self) -> list[Criterion]:
        return [row for row in self.judged if row.weight != MINOR]

    @cached_property
    def _against(self) -> list[Criterion]:
        return [row for row in self._main if row.status == NOT_MET and row.visits_met < 0.5]

    @property
    def falls_short(self) -> bool:
        return any(row.status == NOT_MET for row in self.judged)

    @property
    def fails(self) -> bool:
        """So badly that the score can't be used for anything that needs the property."""
        return any(row.weight == DECISIVE for row in self._against) or 2 * len(self._against) > len(
            self._main
        )

    @property
    def holds(self) -> bool:
        """Most of its main criteria are met, though others may not be."""
        return not self.fails and 2 * len(self._against) < len(self._main)

    @property
    def patients(self) -> int | None:
        """The most on whom a main criterion was judged, where criteria count them."""
        return max((row.patients for row in self._main if row.patients), default=None)

    @property
    def rating(self) -> str:
        if not self.criteria:
            return NOT_STUDIED if self.applies else NOT_APPLICABLE
        if self.name in OF_HYPOTHESES:
            short = any(_confirmed(rows) < CONFIRMED * len(rows) for rows in (self.judged, self._main))
        else:
            short = self.falls_short
        if short:
            return INSUFFICIENT
        return SUFFICIENT if self.holds and not self.unmet_premise else INDETERMINATE


def _confirmed(hypotheses: Iterable[Criterion]) -> float:
    """One that is tested at several visits counts by the share of them at which it holds."""
    return round(sum(1 if row.status == MET else row.visits_met for row in hypotheses), 9)


def properties_of(score: Score, criteria: Iterable[Criterion]) -> dict[str, Property]:
    criteria, found = list(criteria), dict[str, Property]()
    # A score that the file holds may well be a sum of items, which were not read.
    several = score.is_sum or not score.items
    for name in PROPERTIES:
        own = [row for row in criteria if row.bears_on == name]
        if name == ERROR and not own and found[RELIABILITY].criteria:
            own = [Criterion("Measurement error", "", bears_on=ERROR, **not_evaluable(NO_THRESHOLD))]
        premise = ""
        if name == CONSISTENCY and not found[STRUCTURE].holds:
            premise = "It counts only once the score's structure is established."
        found[name] = Property(name, own, several or name not in OF_SEVERAL_ITEMS, premise)
    return found
