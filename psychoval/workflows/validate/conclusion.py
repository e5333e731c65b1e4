"""What the criteria say of each score: the uses that they support, and the evidence for and against."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from psychoval.data.instrument import TOTAL
from psychoval.report.prose import in_a_sentence, joined, run_together, sentence
from psychoval.runs.stored import Stored, picked
from psychoval.workflows.validate.analysis import Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import (
    CONSISTENCY,
    CONSTRUCT,
    CONTENT,
    CRITERION,
    ERROR,
    INDETERMINATE,
    INVARIANCE,
    MEANINGFUL_CHANGE,
    NOT_APPLICABLE,
    NOT_STUDIED,
    OVER_TIME,
    PROPERTIES,
    RANGE,
    RELIABILITY,
    RESPONSIVENESS,
    STRUCTURE,
    SUFFICIENT,
    Property,
    properties_of,
)
from psychoval.workflows.validate.study import Validation
from psychoval.workflows.validate.verdicts import MET, NOT_EVALUABLE, NOT_MET, Criterion

SUPPORTED, WITH_RESERVATIONS = "supported", "supported with reservations"
INCONCLUSIVE, NOT_SUPPORTED = "inconclusive", "not supported"
GROUPS, CHANGE, INDIVIDUALS = "compare groups", "measure change", "judge one patient's change"
ESSENTIAL = (STRUCTURE, CONSISTENCY, RELIABILITY, CRITERION, CONSTRUCT)
FEWEST_TO_CONCLUDE, FEWEST_WITHOUT_RESERVE = 50, 100  # patients; where COSMIN grades evidence down
IN_PROSE, IN_THE_TABLE = 3, 2  # clauses on one property
LONG_CLAUSE = 70  # characters
NO_CONTENT = (
    "These data can't show content validity: whether the items cover the concept, and whether patients "
    "understand them."
)
NO_GROUPS = "The items were compared between visits, but not between groups of patients."
_PLAN_KEY = re.compile(r"\B'[a-z_]+[':]")
Properties = Mapping[str, Property]


@dataclass(frozen=True, eq=False)
class Conclusion:
    """The conclusion on one score, in the primary population.

    Attributes
    ----------
    score
        Its name.
    verdict
        On measuring change or, in a study of one visit, on comparing groups: "supported", "supported with
        reservations", "inconclusive" or "not supported".
    uses
        The verdict on each use.
    statement
        Those verdicts and their grounds, in words.
    evidence_for, evidence_against, limits
        Sentences.
    properties
        For each measurement property: its `rating`, the criteria `met` and `judged`, and its `evidence`.
    """

    score: str
    verdict: str
    uses: Mapping[str, str]
    statement: str
    evidence_for: Sequence[str] = field(repr=False)
    evidence_against: Sequence[str] = field(repr=False)
    limits: Sequence[str] = field(repr=False)
    properties: Sequence[Stored] = field(repr=False)

    def stored(self) -> Stored:
        return picked(self, "score verdict uses statement evidence_for evidence_against limits properties")


def conclude(validation: Validation, score: Score) -> Conclusion:
    scope, *others = validation.populations
    criteria = _evidence(validation, scope, score)
    found = properties_of(score, criteria)
    elsewhere = {other: _evidence(validation, other, score) for other in others}
    uses, statement = _uses(scope, score, found)
    unrated = Property("", [row for row in criteria if not row.bears_on])
    parts = [*found.values(), unrated]
    limits = [
        *(_unevaluable(row for part in parts for row in part.criteria) if not score.absent else ()),
        *(sentence(row.words) for row in criteria if row.excused),
        *(sentence(row.reserve) for row in criteria if row.reserve),
        *_caveats(criteria),
        *[NO_GROUPS] * ([row.property for row in found[INVARIANCE].criteria] == [OVER_TIME]),
        *_not_studied(scope, found),
        *(text for other, own in elsewhere.items() for text in _in_another_population(other, own, criteria)),
        NO_CONTENT,
    ]
    return Conclusion(
        score.name,
        uses.get(CHANGE, uses[GROUPS]),
        uses,
        statement,
        [_in_prose(run_together(said)[:IN_PROSE]) for part in parts if (said := _clauses(part, MET))],
        [sentence(clause) for part in parts for clause in _clauses(part, NOT_MET)],
        list(dict.fromkeys(limits)),
        [_row(scope, each) for each in found.values()],
    )


def named(score: Score) -> str:
    """ "the total score", "the Fatigue score"."""
    label = score.label.lower() if score.name == TOTAL and score.label == "Total" else score.label
    return f"the {label}" + " score" * (not label.lower().endswith("score"))


def _evidence(validation: Validation, scope: Scope, score: Score) -> list[Criterion]:
    """What the whole study shows of a score's items holds for it with either kind of weights."""
    first = next(each for each in scope.scores if each.unit.name == score.unit.name)
    return [
        replace(row, bears_on=row.bears_on or result.bears_on)
        for result in validation.results(scope)
        for row in result.evidence(scope, first if result.once else score)
    ]


def _uses(scope: Scope, score: Score, found: Properties) -> tuple[dict[str, str], str]:
    """Each use needs all that the one before it needs."""
    name, over_time = named(score), bool(scope.follow_ups)
    if refused := _refusal(scope, score, found, name):
        return dict.fromkeys([GROUPS, CHANGE, INDIVIDUALS] if over_time else [GROUPS], refused[0]), refused[1]
    reservations = _reservations(scope, found, [*ESSENTIAL, INVARIANCE, RANGE])
    uses = {GROUPS: WITH_RESERVATIONS if reservations else SUPPORTED}
    purpose, further = "to compare groups of patients like these", []
    if over_time:
        responsive = found[RESPONSIVENESS]
        if responsive.rating == SUFFICIENT:
            reservations = _reservations(scope, found, [*ESSENTIAL, INVARIANCE, RANGE, RESPONSIVENESS])
            uses[CHANGE] = WITH_RESERVATIONS if reservations else SUPPORTED
            uses[INDIVIDUALS], said = _for_one_patient(found, uses[CHANGE])
            purpose += " and to measure their change over time"
        elif responsive.fails:
            uses[CHANGE] = uses[INDIVIDUALS] = NOT_SUPPORTED
            said = "It does not support using the score to measure change, since responsiveness falls short."
        else:
            uses[CHANGE] = uses[INDIVIDUALS] = INCONCLUSIVE
            why = (
                "the evidence on responsiveness is mixed"
                if responsive.falls_short
                else "responsiveness is not established"
            )
            said = f"It does not show that the score can measure change, since {why}."
        further.append(said)
    else:
        further.append("With no follow-up, these data say nothing of its use to measure change.")
    reserved = f", with reservations: {'; '.join(reservations)}" if reservations else ""
    return uses, " ".join([f"The evidence supports using {name} {purpose}{reserved}.", *further])


def _refusal(scope: Scope, score: Score, found: Properties, name: str) -> tuple[str, str] | None:
    """The verdict on every use, and its words, if not even groups can be compared."""
    if why := score.absent or score.doubt:
        return INCONCLUSIVE, f"No conclusion can be drawn on {name}. {sentence(why)}"
    short = [each for each in (*ESSENTIAL, INVARIANCE, RANGE, RESPONSIVENESS) if found[each].falls_short]
    also = f" It also misses criteria for {joined(short)}." if short else ""
    patients = max(found[each].patients or 0 for each in PROPERTIES)
    if 0 < (patients := patients or scope.size) < FEWEST_TO_CONCLUDE:
        return INCONCLUSIVE, f"With {patients} patients, no conclusion can be drawn on {name}."
    if failed := [each for each in ESSENTIAL if found[each].fails]:
        return NOT_SUPPORTED, (
            f"The evidence does not support using {name} as it stands: it falls short on {joined(failed)}."
        )
    needs = {
        "reliability": found[CONSISTENCY].holds or found[RELIABILITY].holds,
        "validity": SUFFICIENT in (found[CONSTRUCT].rating, found[CRITERION].rating),
    }
    if lacking := [need for need, shown in needs.items() if not shown]:
        return INCONCLUSIVE, (
            f"The evidence is not enough to support using {name}, since its {joined(lacking)} "
            f"{'are' if len(lacking) > 1 else 'is'} not established.{also}"
        )
    return None


def _reservations(scope: Scope, found: Properties, needed: Sequence[str]) -> list[str]:
    said, own = [], [each for each in found.values() if each.name in needed]
    if short := [each.name for each in own if each.falls_short]:
        said.append(f"it misses criteria for {joined(short)}")
    said += dict.fromkeys(row.reserve for each in own for row in each.criteria if row.reserve)
    expected = (found[STRUCTURE], found[RELIABILITY])
    if unknown := [each.name for each in expected if each.applies and not (each.holds or each.falls_short)]:
        names = joined("test-retest reliability" if name == RELIABILITY else name for name in unknown)
        said.append(f"its {names} {'are' if len(unknown) > 1 else 'is'} not established")
    named_above = {*short, *unknown}
    if gaps := [each.name for each in own if each.having(NOT_EVALUABLE) and each.name not in named_above]:
        said.append(f"its {joined(gaps)} could not be judged in full")
    if scope.size < FEWEST_WITHOUT_RESERVE:
        said.append(f"the study has only {scope.size} patients")
    elif thin := [each for each in own if each.patients and each.patients < FEWEST_TO_CONCLUDE]:
        said.append(
            f"fewer than {FEWEST_TO_CONCLUDE} patients bear on its {joined(each.name for each in thin)}"
        )
    return said


def _for_one_patient(found: Properties, on_change: str) -> tuple[str, str]:
    if found[ERROR].falls_short:
        return NOT_SUPPORTED, (
            "It does not support judging one patient's change by the threshold, which lies within "
            "measurement error; shares of responders can still be compared between groups."
        )
    if found[ERROR].rating == SUFFICIENT and found[RELIABILITY].holds:
        said = (
            "A change as large as the threshold exceeds measurement error, and so can be seen in one patient"
        )
        if found[MEANINGFUL_CHANGE].rating == SUFFICIENT:
            return on_change, f"{said}."
        return WITH_RESERVATIONS, f"{said}; but these data do not settle what change is meaningful."
    return INCONCLUSIVE, "It does not show that the change in one patient can be judged."


def _clauses(part: Property, status: str) -> list[str]:
    """Of the criteria that are met, only those that their analysis puts in words."""
    rows = [row for row in part.having(status) if not row.excused]
    said = [row.words for row in rows if row.words]
    if status == NOT_MET or not said:
        said = [row.words or _plainly(row) for row in rows if status == NOT_MET or part.holds]
    return list(dict.fromkeys(said))


def _in_prose(clauses: Sequence[str]) -> str:
    """Clauses that are long, or qualified, each take a sentence."""
    if any(", though " in clause or len(clause) > LONG_CLAUSE for clause in clauses):
        return " ".join(map(sentence, clauses))
    return sentence(joined(clauses, clauses=True))


def _plainly(row: Criterion) -> str:
    """For a criterion with no words of its own."""
    details = [row.result, row.reason if row.status == NOT_MET else ""]
    said = "; ".join(in_a_sentence(text.rstrip(".")) for text in details if text)
    return f"the criterion “{row.property}” is {row.status}" + f" ({said})" * bool(said)


def _unevaluable(criteria: Iterable[Criterion]) -> Iterator[str]:
    """Criteria that share a reason are named together. How a fit went wrong, and advice, are left out."""
    by_reason: dict[str, list[str]] = {}
    for row in criteria:
        if row.status == NOT_EVALUABLE:
            first, *rest = row.reason.split(". ")
            told = [] if "be trusted" in first else [text for text in rest if not _PLAN_KEY.search(text)]
            reason = ". ".join([first, *told])
            by_reason.setdefault(reason.rstrip("."), []).append(f"“{row.property}”")
    for reason, names in by_reason.items():
        if reason.startswith("Not evaluable ("):
            reason = reason.removeprefix("Not evaluable (").removesuffix(")")
        noun = "criteria" if len(names) > 1 else "criterion"
        yield f"The {noun} {joined(names)} could not be judged: {in_a_sentence(reason)}."


def _caveats(criteria: Iterable[Criterion]) -> Iterator[str]:
    """What a criterion that was judged left untested."""
    by_caveat: dict[str, list[str]] = {}
    for row in criteria:
        if row.status != NOT_EVALUABLE and (caveat := row.untested):
            by_caveat.setdefault(caveat, []).append(f"“{row.property}”")
    for caveat, names in by_caveat.items():
        yield f"{caveat.rstrip('.')} ({'criteria' if len(names) > 1 else 'criterion'} {joined(names)})."


def _lack(scope: Scope, name: str) -> str:
    if name in (RESPONSIVENESS, MEANINGFUL_CHANGE) and not scope.follow_ups:
        return "there is no follow-up"
    return PROPERTIES[name]


def _not_studied(scope: Scope, found: Properties) -> Iterator[str]:
    by_lack: dict[str, list[str]] = {}
    for name, each in found.items():
        if each.rating == NOT_STUDIED and name not in (CONTENT, RANGE):
            by_lack.setdefault(_lack(scope, name), []).append(name)
    if said := [f"{joined(names, word='or')} ({lack})" for lack, names in by_lack.items()]:
        yield f"The study did not examine {joined(said, clauses=len(said) > 2, word='or')}."


def _in_another_population(
    scope: Scope, criteria: Sequence[Criterion], primary: Sequence[Criterion]
) -> Iterator[str]:
    """Where it does worse than the primary one."""
    met = {row.property for row in primary if row.status == MET}
    worse = [row for row in criteria if row.property in met and row.status != MET]
    where = f"in the population “{scope.name}” ({scope.size:,} patients)"
    if failed := [row.words or _plainly(row) for row in worse if row.status == NOT_MET]:
        more = len(failed) - IN_PROSE
        rest = f"; {more} more of the criteria {'are' if more > 1 else 'is'} not met there" * (more > 0)
        yield sentence(f"{where}, {'; '.join(failed[:IN_PROSE])}{rest}")
        where = "in that population"
    if unjudged := [row.bears_on or row.property for row in worse if row.status == NOT_EVALUABLE]:
        yield sentence(f"{where}, {joined(dict.fromkeys(unjudged))} could not be judged in full")


def _row(scope: Scope, each: Property) -> Stored:
    clauses = [*_clauses(each, NOT_MET), *run_together(_clauses(each, MET))][:IN_THE_TABLE]
    said = [sentence(clause) for clause in clauses]
    if each.rating == NOT_STUDIED:
        said = [sentence(_lack(scope, each.name))]
    elif each.rating == NOT_APPLICABLE:
        said = ["The score is no sum of several items."]
    elif each.rating == INDETERMINATE and not each.falls_short:
        excused = [sentence(row.words) for row in each.criteria if row.excused]
        unjudged = [*excused, *_unevaluable(each.criteria)][:1]
        said += [each.unmet_premise] if each.holds else unjudged or ["None of its main criteria applies."]
    return {
        "property": each.name,
        "rating": each.rating,
        "met": len(each.having(MET)),
        "judged": len(each.judged),
        "evidence": " ".join(said),
    }
