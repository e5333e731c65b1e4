"""The section on the scales' own models. Each table holds every scale, to be read side by side."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd

from psychoval.data.instrument import TOTAL
from psychoval.diagnostics.dif.detect import Dif
from psychoval.errors import listing
from psychoval.irt.banks.figures import information_panels
from psychoval.report.document import Block, Bullets, Column, Figure, Paragraph, Section, Table
from psychoval.report.numbers import count, number
from psychoval.report.prose import joined
from psychoval.workflows.validate.analyses.item_models import chosen, dif
from psychoval.workflows.validate.analyses.item_models.analysis import Calibration
from psychoval.workflows.validate.analyses.item_models.candidates import C2_FOOTNOTE, RMSEA, STATE, with_state
from psychoval.workflows.validate.analyses.item_models.run import Analyses
from psychoval.workflows.validate.analyses.item_models.scoring_section import (
    PRECISE,
    on_peaks,
    sum_score_table,
)
from psychoval.workflows.validate.analyses.item_models.structures import family_words
from psychoval.workflows.validate.analysis import SCORE, Scope
from psychoval.workflows.validate.verdicts import span

RULE = (
    "Each scale is modelled alone, with one factor. Unless the plan names the model, the slopes are equal if "
    "that model fits and has the lower BIC. With three items and free slopes, C2 has nothing left to test."
)
PUBLISHED = (
    "A published bank's parameters are held fixed. Only the sample's mean and SD on its scale are estimated, "
    "so misfit shows that these patients answer otherwise than the bank says."
)


def scales_section(scope: Scope, models: Mapping[str, Calibration]) -> Section:
    found = {name: model.analyses for name, model in models.items() if model.analyses}
    blocks: list[Block] = []
    for name, model in models.items():
        label = scope.score_labels[name]
        if model.reason:
            blocks.append(Paragraph(f"{label}: not evaluable. {model.reason}", alert=True))
        elif model.problems:
            blocks.append(Paragraph(f"{label} can't be trusted. {' '.join(model.problems)}", alert=True))
    if not found:
        return Section("Item response models of the scales", blocks)
    first = models[next(iter(found))]
    limits, where = first.plan.criteria, f"{first.population}; {first.visit}"
    sample = f"{where}; N = {span(pd.Series([each.fit.nobs for each in found.values()]), count)}"
    stack = partial(_stacked, scope, sample)
    featured = {score.unit.name for score in scope.featured}
    steep = [item for each in found.values() for item in chosen.steep_items(each.fit, limits)]
    poor = [item for each in found.values() for item in each.defects.misfitting]
    dependent = [pair for each in found.values() for pair in each.defects.dependent]
    blocks = [
        *_overview(scope, models, sample),
        *blocks,
        *stack(
            {name: chosen.parameter_table(each.fit, limits, sample) for name, each in found.items()},
            chosen.on_steep_slopes(steep, limits),
        ),
        *_information(scope, found, sample),
        *(
            replace(figure, name=f"{figure.name}_{name}", title=f"{figure.title}: {scope.score_labels[name]}")
            for name, each in found.items()
            if name in featured
            for figure in chosen.trace_figures(each.fit, sample)
        ),
        *stack(
            {name: chosen.item_fit_table(each, limits, sample) for name, each in found.items()},
            chosen.on_misfit(poor),
        ),
        *stack(
            {
                name: replace(table, printed=table.printed.head(2))
                for name, each in found.items()
                for table in chosen.dependence_blocks(each, limits, sample)[:1]
                if isinstance(table, Table) and table.printed is not None
            },
            chosen.on_dependence(dependent),
        ),
        *stack(
            {
                name: table
                for name, each in found.items()
                for table in chosen.sensitivity_blocks(each, first.population)[:1]
                if isinstance(table, Table)
            },
            "Each scale's model was fitted again at the other visits.",
            first.population,
        ),
        *_dif(scope, found, first, where),
        *_sum_scores(scope, found, featured, sample),
    ]
    return Section("Item response models of the scales", blocks)


def _stacked(
    scope: Scope, sample: str, tables: Mapping[str, Block], finding: str, heading: str = ""
) -> list[Table]:
    """One table of several scales' like tables."""
    own = {name: table for name, table in tables.items() if isinstance(table, Table)}
    if not own:
        return []
    widest = max(own.values(), key=lambda table: len(table.columns))
    columns = {column.key: column for table in (widest, *own.values()) for column in table.columns}
    frame, printed = (
        pd.concat(parts, names=["scale"]).reset_index("scale").reset_index(drop=True)
        for parts in (
            {name: table.frame for name, table in own.items()},
            {
                scope.score_labels[name]: table.frame if table.printed is None else table.printed
                for name, table in own.items()
            },
        )
    )
    return [
        replace(
            widest,
            name=f"scale_{widest.name}",
            title=widest.title.replace("the chosen model", "the scales' models"),
            frame=frame,
            columns=[replace(SCORE, key="scale"), *columns.values()],
            finding=finding,
            population=heading or sample,
            printed=printed,
        )
    ]


def _overview(scope: Scope, models: Mapping[str, Calibration], sample: str) -> Iterator[Table]:
    rows, published = [], []
    for name, model in models.items():
        if found := model.analyses:
            fit, scale = found.fit, found.fit.bank.theta_sd
            table = found.model_table.assign(chosen=found.model_table["model"] == found.chosen.name)
            own = {"items": len(fit.bank.items), "family": family_words(fit.bank)}
            rows.append(table.assign(scale=name, **own, sum_reliability=found.chosen.indices.sum_reliability))
            if model.published:
                moments = {"mean": scale * fit.latent_mean[0], "sd": scale * fit.latent_sd[0]}
                published.append({"scale": name, "bank": fit.bank.name, "nobs": fit.nobs} | moments)
    frame = pd.concat(rows, ignore_index=True)
    frame.insert(0, "scale", frame.pop("scale"))
    printed = with_state(frame[frame["chosen"]]).assign(
        scale=lambda own: own["scale"].map(scope.score_labels)
    )
    limit = next(iter(models.values())).plan.criteria.most_rmsea
    rmsea, poor = printed["rmsea"].dropna(), printed.loc[printed["rmsea"] >= limit, "scale"]
    finding = (
        f"The RMSEA is {span(rmsea, lambda x: number(x, 3))}" if len(rmsea) else "No model can be tested"
    )
    finding += f", and reaches {limit:g} for {joined(poor, 15)}." if len(poor) else "."
    columns = [
        replace(SCORE, key="scale"),
        Column("model", "Model", "result"),
        Column("family", "Family", "result"),
        STATE,
        Column("p_value", "p of C2", "p"),
        RMSEA,
        Column("srmsr", "SRMSR", 3),
        Column("sum_reliability", "Reliability of the sum"),
    ]
    footnotes = [RULE * (len(published) < len(rows)), PUBLISHED * bool(published), C2_FOOTNOTE]
    footnotes.append("The table's CSV file has each model that was tried.")
    yield Table(
        "scale_irt_models", "The model of each scale", frame, columns, finding, sample, footnotes, printed
    )
    if published:
        frame = pd.DataFrame(published)
        columns = [
            replace(SCORE, key="scale"),
            Column("bank", "Bank", "text"),
            Column("nobs", "N", "count"),
            Column("mean", "Theta mean"),
            Column("sd", "SD"),
        ]
        finding = f"On the published scale, the sample's mean is {span(frame['mean'])}."
        printed = frame.assign(scale=frame["scale"].map(scope.score_labels))
        title = "The sample on the published banks' scales"
        yield Table("published_banks", title, frame, columns, finding, sample, printed=printed)


def _information(scope: Scope, found: Mapping[str, Analyses], sample: str) -> Iterator[Figure]:
    curves = {
        scope.score_labels[name]: each.scoring.curves[TOTAL]
        for name, each in found.items()
        if each.scoring.curves
    }
    if curves:
        peaks = pd.Series({name: table["information"].max() for name, table in curves.items()})
        yield Figure(
            "scale_information",
            "Test information of each scale",
            partial(information_panels, curves, PRECISE),
            on_peaks(peaks),
            sample,
            [f"Theta rises with the item scores. Dashed: information of {PRECISE:g}, a reliability of 0.8."],
        )


def _dif(scope: Scope, found: Mapping[str, Analyses], first: Calibration, where: str) -> Iterator[Block]:
    labels = dict.fromkeys(label for each in found.values() for label in each.dif)
    for label in labels:
        results = {name: each.dif[label] for name, each in found.items() if label in each.dif}
        tests = {name: test for name, test in results.items() if isinstance(test, Dif)}
        parts = {
            name: dif.dif_blocks(label, test, first.plan.criteria, where) for name, test in tests.items()
        }
        tables = {name: [each for each in own if isinstance(each, Table)] for name, own in parts.items()}
        sizes = pd.Series([test.groups["n"].sum() for test in tests.values()])
        stack = partial(_stacked, scope, f"{where}; N = {span(sizes, count)}")
        biased = {name: list(test.table.index[test.table["biased"]]) for name, test in tests.items()}
        named = joined((item for items in biased.values() for item in items), 12)
        yield from stack(
            {name: own[0] for name, own in tables.items()},
            f"DIF is both significant and severe in {named}." if named else "No item is biased.",
        )
        shifts = np.abs([shift for test in tests.values() for shift in test.groups["total_shift"].dropna()])
        yield from stack(
            {name: own[1] for name, own in tables.items()},
            f"At equal severity, DIF moves a scale's sum by at most {number(shifts.max(initial=0))} points.",
        )
        notes: dict[str, list[str]] = {}
        for name, test in results.items():
            for note in [f"Not evaluable. {test}"] if isinstance(test, str) else test.notes:
                notes.setdefault(note, []).append(scope.score_labels[name])
        yield Bullets([f"{listing(names, 15)}: {note}" for note, names in notes.items()])
        for name in (name for name, items in biased.items() if items):
            figure = next(each for each in parts[name] if isinstance(each, Figure))
            yield replace(
                figure, name=f"{figure.name}_{name}", title=f"{figure.title}: {scope.score_labels[name]}"
            )


def _sum_scores(scope: Scope, found: Mapping[str, Analyses], featured: set[str], sample: str) -> list[Table]:
    tables = {
        name: sum_score_table(TOTAL, each.scoring.sum_scores[TOTAL], sample)
        for name, each in found.items()
        if each.scoring.sum_scores
    }
    shown = [name for name in tables if name in featured] or list(tables)[:1]
    finding = "Each sum of a scale's items has a theta and a T-score."
    if len(shown) < len(tables):
        finding += " The table's CSV file has the other scales too."
    tables = {
        name: replace(
            table,
            name="sum_scores",
            title="From the sum score to theta",
            printed=table.printed if name in shown else table.frame.head(0),
        )
        for name, table in tables.items()
    }
    return _stacked(scope, sample, tables, finding)
