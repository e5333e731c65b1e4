"""The sections of a simulation's report, in order."""

from psychoval.irt.banks.bank import Bank
from psychoval.report.document import Document, Section
from psychoval.report.numbers import count
from psychoval.runs.record import Record
from psychoval.runs.record_section import record_section
from psychoval.trials.from_fit import Source
from psychoval.trials.study import SimulationStudy
from psychoval.workflows.simulate.report.accuracy import (
    difference_blocks,
    failure_blocks,
    fit_blocks,
    parameter_blocks,
)
from psychoval.workflows.simulate.report.conclusion import conclusion
from psychoval.workflows.simulate.report.decisions import power_blocks, summary_blocks, type_1_error_blocks
from psychoval.workflows.simulate.report.design import design_blocks, example_blocks
from psychoval.workflows.simulate.report.fit import fitted_blocks


def simulation_report(study: SimulationStudy, record: Record, source: Source) -> Document:
    plan = study.plan
    origin = (
        {"Bank": source.name or source.heading()} if isinstance(source, Bank) else {"Fit": source.heading()}
    )
    fitted = [] if isinstance(source, Bank) else fitted_blocks(study, source)
    sections = [
        Section("Conclusion", [*conclusion(study), *summary_blocks(study)]),
        Section("Scenarios and models", [*fitted, *design_blocks(study), *example_blocks(study)]),
        Section("Type I error", type_1_error_blocks(study)),
        Section("Power and sample size", power_blocks(study)),
        Section("End-of-study difference", difference_blocks(study)),
        Section("Parameters", parameter_blocks(study)),
        Section("Fit", fit_blocks(study)),
        Section("Failed fits", failure_blocks(study)),
        record_section(record),
    ]
    facts = origin | {"Scenarios": count(len(plan.scenarios)), "Replicates": count(plan.replicates)}
    return Document("Simulation study", plan.study, [part for part in sections if part.blocks], facts)
