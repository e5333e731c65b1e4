"""The report that compares longitudinal models."""

from functools import partial

import pandas as pd

from psychoval.longitudinal.checks import figures
from psychoval.report.document import Block, Bullets, Column, Document, Figure, Paragraph, Section, Table
from psychoval.report.numbers import count, number, percent
from psychoval.runs.record import Record
from psychoval.runs.record_section import record_section
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.plan import ModelPlan
from psychoval.workflows.model.report.columns import (
    LIMITS,
    MODEL,
    decimals_for,
    everyone,
    fitted_by,
    outside_their_bands,
    visit_names,
)
from psychoval.workflows.model.report.conclusion import conclusion
from psychoval.workflows.model.report.diagnostics import diagnostics
from psychoval.workflows.model.report.differences import at_the_end, over_time
from psychoval.workflows.model.report.dropout import dropout_blocks, who_is_simulated
from psychoval.workflows.model.report.estimates import estimates
from psychoval.workflows.model.report.methods import methods
from psychoval.workflows.model.report.questions import dose_response, responders
from psychoval.workflows.model.report.rows import rows_used


def model_report(results: ModelComparison, plan: ModelPlan, record: Record) -> Document:
    data = results.data
    appendix = [
        Section("Methods", [Paragraph(text) for text in methods(results)]),
        *([Section("Notes", [Bullets(results.notes)])] if results.notes else []),
        record_section(record, data.study.singles_out),
    ]
    sections = [
        Section("Conclusion", [*conclusion(results, plan), *at_the_end(results)]),
        Section("Data", _data(results)),
        Section("Differences between arms", over_time(results)),
        Section("Dose-response" if len(results.dose_response) else "Drug effect", dose_response(results)),
        Section("Responders", responders(results)),
        Section("Fit of the models", _fit(results)),
        Section("Estimates", estimates(results)),
        Section("Residuals", _residuals(results)),
        Section("Fit to the patients' own scores", diagnostics(results)),
        Section("Dropout", dropout_blocks(results)),
        Section("Predictive checks", _checks(results)),
        Section("Appendix", appendix),
    ]
    facts = {
        "Score": data.roles.score + (" ({} to {})".format(*data.score_range) if data.score_range else "")
    }
    facts["Score"] += ", reversed" * data.reversed
    facts |= {"Bank": data.bank.name or data.bank.heading()} if data.bank else {}
    return Document(
        "Total-score models", plan.study, [section for section in sections if section.blocks], facts
    )


def _fit(results: ModelComparison) -> list[Block]:
    table = results.comparison
    printed = table.astype({"delta_aic": object})
    printed.loc[~table["comparable"], "delta_aic"] = "other data"
    printed.loc[table["biased"], "delta_aic"] = "biased"
    printed.loc[~table["converged"], "delta_aic"] = "failed"
    open_ended = [name for name, fit in results.fits.items() if fit.usable and not fit.converged]
    printed.loc[table["model"].isin(open_ended), "delta_aic"] = "not identified"
    printed.loc[table["model"].isin(results.not_estimated), "delta_aic"] = "not estimated"
    columns = [
        MODEL,
        Column("n", "Scores in the OFV", "count"),
        Column("n_params", "Parameters", "count"),
        Column("ofv", "OFV", 1),
        Column("aic", "AIC", 1),
        Column("delta_aic", "AIC above the best", 1),
        Column("bic", "BIC", 1),
        *([Column("held_out_ofv", "OFV of held-out patients", 1)] if len(results.data.held_out) else []),
    ]
    footnotes = ["OFV is the full -2 log-likelihood, by maximum likelihood. Lower is better."]
    if any(run.nobs > run.fit.nobs for run in results.runs):
        footnotes.append("The OFV of an MMRM that starts after baseline also covers the baseline scores.")
    if not all(run.comparable for run in results.runs):
        footnotes.append(
            "Other data: a likelihood of item answers, or of other rows, can't be ranked with the rest."
        )
    alike = all(run.comparable for run in results.runs)
    population = everyone(results) if alike else fitted_by(results, results.fits)
    fits = Table("comparison", "Fit of each model", table, columns, "", population, footnotes, printed)
    cautions = [f"{run.model.label}: {note}" for run in results.runs for note in (*run.fit.notes, *run.notes)]
    return [fits, *([Bullets(cautions)] if cautions else [])]


def _data(results: ModelComparison) -> list[Block]:
    roles, table, population = results.data.roles, results.observed, everyone(results)
    time = roles.time or "Visit"
    printed = table.assign(visit=table["time"].astype(object).map(visit_names(results)))
    columns = [
        Column("arm", "Arm", "text"),
        *([Column("visit", "Visit", "text")] if printed["visit"].notna().all() else []),
        Column("time", time, _time_decimals(table["time"]) if roles.time else "text"),
        Column("n", "n", "count"),
        Column("mean", "Mean (95% CI)", 1, LIMITS),
        Column("sd", "SD", 1),
    ]
    first, last = table.groupby("time", observed=True)["n"].sum().iloc[[0, -1]]
    finding = f"There are {count(first)} scores at the first visit and {count(last)} at the last."
    footnote = (
        "Of the patients seen at each time, so dropout can bend the lines. A visit stands at its median time."
    )
    draw = partial(figures.observed_means, table, time, roles.score)
    return [
        *rows_used(results),
        Table("observed", "Observed scores", table, columns, finding, population, printed=printed),
        Figure("observed", "Mean observed score over time", draw, "", population, [footnote]),
    ]


def _time_decimals(times: pd.Series) -> int:
    return decimals_for(times) if (times % 1).any() else 0


def _residuals(results: ModelComparison) -> list[Block]:
    if not len(table := results.residuals):
        return []
    population = fitted_by(results, table["model"])
    wide = table.set_index(["model", "residual"]).unstack(sort=False)
    wide = wide.set_axis([f"{kind}_{measure}" for measure, kind in wide.columns], axis=1).reset_index()
    columns = [MODEL, Column("NPDE_mean", "NPDE mean"), Column("NPDE_sd", "NPDE SD")]
    columns += [
        Column(f"{kind}_beyond_2", f"{kind} beyond ±2", "percent") for kind in ("NPDE", "CWRES", "PIWRES")
    ]
    low, high = (percent(share) for share in wide["CWRES_beyond_2"].agg(["min", "max"]))
    largest = pd.Series({name: rows["cwres"].abs().max() for name, rows in results.by_row.items()}).dropna()
    finding = f"Of the CWRES, {low if low == high else f'from {low} to {high}'} lie beyond ±2."
    if len(largest):
        finding += f" The largest is {number(largest.max(), 1)} in size, under {largest.idxmax()}."
    footnote = (
        "Under a right model NPDE have mean 0 and SD 1, and 4.6% of NPDE and CWRES lie beyond ±2. PIWRES are "
        "about each patient's own fitted course, so fewer of them do."
    )
    blocks: list[Block] = [
        Table("residuals", "Residuals", table, columns, finding, population, [footnote], wide)
    ]
    if len(results.npde_by_time):
        footnote = "The 5th, 50th and 95th percentiles; under a right model they follow the dashed lines."
        draw = partial(figures.residual_spread, results.npde_by_time, results.data.roles.time or "Visit")
        blocks.append(Figure("npde", "NPDE over time", draw, "", population, [footnote]))
    if len(results.residual_sd):
        footnote = (
            "A level line, a little below 1, means that the model's SD has the right shape along the scale."
        )
        population = fitted_by(results, results.residual_sd["model"])
        draw = partial(figures.residual_sd, results.residual_sd)
        blocks.append(
            Figure("residual_sd", "Residual spread along the scale", draw, "", population, [footnote])
        )
    return blocks


def _checks(results: ModelComparison) -> list[Block]:
    roles, blocks = results.data.roles, []
    footnote = f"Bands hold 95% of the simulated studies' percentiles. {who_is_simulated(results)}"
    for name, table in results.predictive_checks.groupby("model", sort=False):
        outside, told = outside_their_bands(table)
        verb = "lies" if outside == 1 else "lie"
        finding = f"Under {name}, {outside} of {told} observed percentiles {verb} outside the bands."
        draw = partial(figures.predictive_check, table, roles.time or "Visit", roles.score)
        title = f"Visual predictive check of {name}"
        blocks.append(
            Figure(
                f"vpc_{name}", title, draw, finding if told else "", fitted_by(results, [name]), [footnote]
            )
        )
    return list(blocks)
