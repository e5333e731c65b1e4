"""The validation report: the conclusion, each analysis's main exhibits, the references and the appendices."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

import pandas as pd

from psychoval.data.levels import column_key
from psychoval.errors import listing
from psychoval.report.document import Bullets, Document, Figure, Paragraph, Section, Table
from psychoval.report.numbers import count
from psychoval.report.prose import joined
from psychoval.runs.record import Record
from psychoval.runs.record_section import record_section
from psychoval.workflows.validate.analysis import Scope
from psychoval.workflows.validate.conclusion import Conclusion
from psychoval.workflows.validate.opening import opening_sections
from psychoval.workflows.validate.placing import Placed, place
from psychoval.workflows.validate.references import references_section
from psychoval.workflows.validate.study import Validation
from psychoval.workflows.validate.summary import criteria_section


def validation_report(
    validation: Validation, criteria: pd.DataFrame, conclusions: Sequence[Conclusion], record: Record
) -> Document:
    scope, *others = validation.populations
    primary, elsewhere = _sections(validation, scope), [_sections(validation, other) for other in others]
    further = [block for block in primary.appendix if isinstance(block, Section)]
    appendices = [
        criteria_section(validation, criteria),
        Section("Further results", further),
        *(
            Section(f"Population: {other.name}", own.appendix)
            for other, own in zip(others, elsewhere, strict=True)
        ),
    ]
    unprinted = [exhibit for placed in (primary, *elsewhere) for exhibit in placed.unprinted]
    appendices += [
        _methods_section(validation, unprinted),
        record_section(record, partial(_withheld, validation)),
    ]
    body = [
        *opening_sections(validation, conclusions),
        *(_pointing(block, further) for block in primary.body if isinstance(block, Section)),
        references_section(validation),
    ]
    study = validation.plan.study or validation.plan.instrument.name
    return Document("Psychometric validation report", study, body, _facts(validation), appendices, unprinted)


def _facts(validation: Validation) -> dict[str, str]:
    instrument = validation.plan.instrument
    ways = {score.higher_is for score in validation.scores}
    direction = "; the scores differ in direction" if len(ways) > 1 else ""
    if len(ways) == 1 and (way := ways.pop()):
        direction = f"; a higher score is {way}"
    size = f", {len(instrument.items)} item{'s' * (len(instrument.items) > 1)}" if instrument.items else ""
    return {
        "Instrument": f"{instrument.name}{size}{direction}",
        "Patients": "; ".join(f"{each.name}: {count(each.size)}" for each in validation.populations),
        "Visits, in order" if len(validation.visits) > 1 else "Visit": ", ".join(validation.visits),
    }


def _sections(validation: Validation, scope: Scope) -> Placed:
    """One population's results. Analyses with one title share a section; those with none bring their own."""
    whole = Placed()
    for title, results in groupby(validation.results(scope), lambda result: result.section):
        parts = [place(result, scope) for result in results]
        for sections, blocks in (
            (whole.body, [block for part in parts for block in part.body]),
            (whole.appendix, [block for part in parts for block in part.appendix]),
        ):
            sections += [Section(title, blocks)] if title and blocks else blocks
        whole.unprinted += [exhibit for part in parts for exhibit in part.unprinted]
    return whole


def _pointing(section: Section, further: Sequence[Section]) -> Section:
    """With a last line on where its other exhibits are. They follow the criteria, in the second appendix."""
    places = [f"B.{k}" for k, other in enumerate(further, 1) if other.title == section.title]
    pointer = [Paragraph(f"Appendix {joined(places)} has further results.")] if places else []
    return Section(section.title, [*section.blocks, *pointer])


def _methods_section(validation: Validation, unprinted: Sequence[Table | Figure]) -> Section:
    results, scope = validation.results(), validation.populations[0]
    methods = [*_methods(validation), *(text for result in results for text in result.methods(scope))]
    if tables := sum(isinstance(exhibit, Table) for exhibit in unprinted):
        methods.append(
            f"The output folder has every table as a CSV file, with {tables} more than are printed here."
        )
    notes = list(dict.fromkeys([*validation.notes, *(note for result in results for note in result.notes)]))
    return Section("Methods as run", [Bullets(methods), Section("Notes", [Bullets(notes)] if notes else [])])


def _withheld(validation: Validation, column: str) -> bool:
    """The rules of a small population describe its patients, whatever their columns."""
    plan = validation.plan
    small = (each.name for each in validation.populations if each.size < each.fewest)
    telling = {column_key(rule) for name in small for rule in plan.populations.get(name, ())}
    return column_key(column) in telling or validation.data.singles_out(column)


def _rule(validation: Validation, column: str, levels: Sequence[object]) -> str:
    if _withheld(validation, column):
        return f"{column} is listed in the plan"
    return f"{column} is {' or '.join(map(str, levels))}"


def _rules(validation: Validation) -> Iterator[str]:
    """Those of the plan's scores, and of the scores that they are made of."""
    instrument = validation.plan.instrument
    told = {score.name: (score.label, score.items, score.rule) for score in validation.scores}
    for name in filter(instrument.scales.__contains__, list(told)):
        for scale in instrument.behind(name):
            told.setdefault(scale.name, (scale.label, scale.items, scale.words))
    for label, items, rule in told.values():
        made_of = (
            f" has {len(items)} item{'s' * (len(items) > 1)} ({listing(items, 40)}). It" if items else ""
        )
        yield f"The score {label}{made_of} is {rule}."


def _methods(validation: Validation) -> list[str]:
    plan, instrument = validation.plan, validation.plan.instrument
    methods = [
        f"The visits, in the order used: {', '.join(validation.visits)}. Change is measured from "
        f"{validation.baseline}."
        if len(validation.visits) > 1
        else "The study has one visit.",
        *_rules(validation),
    ]
    if instrument.reversed:
        methods.append(
            f"Reversed before any analysis, as the plan declares: {', '.join(instrument.reversed)}."
        )
    if instrument.keyed_as_meant:
        methods.append(
            f"Declared to be keyed as meant, and not checked: {', '.join(instrument.keyed_as_meant)}."
        )
    for name, rules in plan.populations.items():
        said = " and ".join(_rule(validation, column, levels) for column, levels in rules.items())
        methods.append(
            f"The population {name} holds the patients whose {said}, at baseline or when first recorded."
        )
    methods.append(
        "Every analysis uses observed cases. Intervals are 95% and two-sided, unless an exhibit says "
        f"otherwise. An analysis or group with fewer than {plan.criteria.fewest_patients} patients is not "
        "evaluable. Each exhibit's footnotes give its method and criterion."
    )
    return methods
