"""What was simulated and fitted."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from psychoval.report.document import Block, Column, Table
from psychoval.trials import figures
from psychoval.trials.plan import TrialAnalysis
from psychoval.trials.study import SimulationStudy
from psychoval.workflows.simulate.report.parts import (
    NAMES,
    Measure,
    comparisons,
    measures_table,
    paged_figures,
)

EXAMPLES_A_FIGURE = 4
FORMS = {
    "contrast": (
        "In the contrast form every arm shares a free shape over time, and the drug effect adds to it. The "
        "arms differ only in their mean, so any variability of a drug effect is given to all arms. Standard "
        "errors are from the sandwich over patients."
    ),
    "structural": (
        "In the structural form the offset is the only step after baseline, slowing multiplies each "
        "patient's own slope, and standard errors are the model's own. It assumes that the course, the "
        "spread and the residual model are right: a placebo response or a bend can pass for a drug effect."
    ),
}


def design_blocks(study: SimulationStudy) -> list[Block]:
    columns: list[Column | Measure] = [
        NAMES[0],
        Column("compared", "Compared", "text"),
        Column("n", "First arm", "count"),
        Column("patients", "All arms", "count"),
        ("true_difference", "True difference", 2),
        Column("sd_of_change", "SD of change"),
        Column("t_test_power", "Power of the t-test", "percent"),
        Column("dropout", "Dropout", "percent"),
    ]
    footnote = (
        "The difference is in the total at the last visit, against the first arm, had nobody dropped out. "
        "The t-test is on the change from the first visit, and its power is that without dropout."
    )
    return [
        measures_table(
            study,
            "scenarios",
            "Scenarios",
            study.scenarios.assign(compared=comparisons(study)),
            columns,
            [footnote],
        ),
        _models(study.plan.models),
    ]


def _models(models: Sequence[TrialAnalysis]) -> Table:
    """A table, so that shells say what is to be fitted."""
    frame = pd.DataFrame([(model.label, _in_words(model)) for model in models], columns=["model", "analysis"])
    forms = {model.drug_form for model in models if model.kind.is_mixed}
    columns = [NAMES[1], Column("analysis", "Analysis", "text")]
    return Table("models", "Models", frame, columns, footnotes=[FORMS[form] for form in sorted(forms)])


def _in_words(model: TrialAnalysis) -> str:
    if model.kind.is_t_test:
        return model.kind.description
    terms = f"terms {model.terms}; " if model.terms else ""
    if model.kind.is_mmrm:
        extras = ", random intercept" if model.random_intercept else ""
        if model.variance_by:
            extras += ", variance by arm"
        test = "difference in change" if model.baseline == "response" else "adjusted difference"
        return (
            f"MMRM by {model.method}, {model.covariance} covariance{extras}, baseline as a {model.baseline}; "
            f"{terms}{model.df.title()} test of the {test} at the last visit"
        )
    if model.expression:
        return (
            f"{model.model}; {model.expression}, in the {model.drug_form} form; test of the difference at "
            "the last visit"
        )
    varying = ", ".join(f"{name} ({spread})" for name, spread in model.random.items()) or "nothing"
    drug = " and ".join(model.drug) or ("in the terms" if terms else "as simulated")
    return (
        f"{model.model}; {terms or 'linear in time; '}drug effect {drug}, in the {model.drug_form} form; "
        f"{'correlated ' * model.correlated}variability in {varying}, where the model has them; "
        "Wald test of the difference at the last visit"
    )


def example_blocks(study: SimulationStudy) -> list[Block]:
    footnote = "Grey: the mean and central 95% of the totals observed. Points and bars: as predicted."
    title = "Observed and predicted totals in the first trial"
    pages = paged_figures(
        study, "example", title, study.example, figures.example_trials, [footnote], EXAMPLES_A_FIGURE
    )
    return [replace(page, population="One simulated trial in each scenario") for page in pages]
