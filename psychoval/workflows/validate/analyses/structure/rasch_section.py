"""The tables and figures of the Rasch analysis."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from psychoval.rasch.fit import RaschFit
from psychoval.report.document import Block, Column, Table
from psychoval.report.numbers import number, percent
from psychoval.report.prose import counted, joined
from psychoval.workflows.validate.analyses.structure.sample import ALPHA, Sample
from psychoval.workflows.validate.analysis import ITEM, STATUS, N
from psychoval.workflows.validate.verdicts import span

MOST_PANELS, MOST_THRESHOLDS, MOST_PAIRS = 8, 10, 10


@dataclass(frozen=True, eq=False)
class RaschTables:
    """What the analysis found, as its section shows it."""

    sample: Sample
    fits: Mapping[str, RaschFit]  # by score; those that converged
    scales: pd.DataFrame  # each table is by score
    items: pd.DataFrame
    thresholds: pd.DataFrame
    andersen: pd.DataFrame
    q3: pd.DataFrame
    measures: pd.DataFrame


def rasch_blocks(rasch: RaschTables, mean_squares: tuple[float, float], gap: float) -> Iterator[Block]:
    featured = rasch.sample.featured(rasch.fits)
    yield _targeting(rasch)
    for score in featured:
        yield _map(rasch, score)
    yield _locations(rasch)
    for score in featured:
        yield from _categories(rasch, score)
    yield _item_fit(rasch, mean_squares)
    for score in featured:
        yield _curves(rasch, score)
    yield from (_andersen(rasch, gap), _q3(rasch), _measures(rasch, featured))


def _targeting(rasch: RaschTables) -> Table:
    scales = rasch.scales
    columns = [
        Column("model", "Model", "text"),
        N,
        Column("separation", "Separation"),
        Column("separation_with_extremes", "With extremes"),
        Column("mean", "Mean measure"),
        Column("sd", "SD"),
        Column("floor", "At floor", "percent"),
        Column("ceiling", "At ceiling", "percent"),
    ]
    finding = (
        f"Person separation is {span(scales['separation'])}. The patients' mean is {span(scales['mean'])} "
        "logits, where the thresholds average 0."
    )
    footnote = (
        "Conditional maximum likelihood, which assumes no distribution of patients; its likelihood can't "
        "be compared with that of an item response model. Separation is the share of the measures' "
        "variance that is not error. It is judged without the lowest and the highest totals; the other "
        "columns use Warm's measures of everyone."
    )
    printed = scales.assign(model=scales["model"].str.replace("_", " ").str.capitalize())
    return rasch.sample.table(
        "rasch_targeting", "Person separation and targeting", scales, columns, finding, [footnote], printed
    )


def _map(rasch: RaschTables, score: str) -> Block:
    fit, fewest = rasch.fits[score], rasch.sample.scope.fewest
    below, above = fit.targeting[["below_thresholds", "above_thresholds"]]
    finding = (
        f"{percent(below)} of the patients lie below the lowest threshold, and {percent(above)} above the "
        "highest."
    )
    footnote = f"Neighbouring bars are joined, at their mean height, until each holds {fewest} patients."
    return rasch.sample.figure(
        "rasch_map", "Person-item map", score, partial(fit.plot, fewest), finding, footnote
    )


def _locations(rasch: RaschTables) -> Table:
    steps = rasch.thresholds.pivot(index=["score", "item"], columns="step", values="estimate").add_prefix(
        "threshold_"
    )
    items = rasch.items[["score", "item", "location", "se", "disordered", "p_disorder"]].join(
        steps, on=["score", "item"]
    )
    shown = (
        [Column(key, key.replace("threshold_", "Threshold ")) for key in steps]
        if steps.shape[1] in range(2, MOST_THRESHOLDS + 1)
        else []
    )
    ordinal = items["p_disorder"].notna().any()
    columns = [ITEM, Column("location", "Location"), Column("se", "SE"), *shown]
    columns += [Column("order", "Order", "result")] * bool(ordinal)
    clear = items["p_disorder"] < ALPHA
    order = np.select([clear, items["disordered"]], ["disordered", "unclear"], "")
    finding = f"The items lie at {span(items['location'])} logits."
    footnote = "A location is the mean of the item's thresholds."
    if ordinal:
        named = joined(items.loc[clear, "item"].unique(), 12) or "no item"
        finding += f" The thresholds are significantly disordered in {named}."
        footnote += (
            " Disordered: a threshold lies significantly below the one before, by Wald tests adjusted for "
            "all steps. Unclear: some category is nowhere the likeliest, which may be chance."
        )
    title = "Item locations and thresholds"
    return rasch.sample.table(
        "rasch_locations", title, items, columns, finding, [footnote], items.assign(order=order)
    )


def _categories(rasch: RaschTables, score: str) -> Iterator[Block]:
    own = rasch.items[(rasch.items["score"] == score) & rasch.items["disordered"]]
    if names := list(own.sort_values("p_disorder", kind="stable")["item"][:MOST_PANELS]):
        yield rasch.sample.figure(
            "rasch_categories",
            "Categories of the items that appear disordered",
            score,
            partial(rasch.fits[score].plot_categories, names),
            f"In {counted(len(own), 'item')}, some category is nowhere the likeliest.",
            f"Up to {MOST_PANELS} are drawn, the clearest. The plan's 'rescore' joins neighbouring "
            "categories.",
        )


def _item_fit(rasch: RaschTables, mean_squares: tuple[float, float]) -> Table:
    items = rasch.items.drop(columns=["location", "se", "disordered", "p_disorder"])
    columns = [
        ITEM,
        Column("infit", "Infit"),
        Column("outfit", "Outfit"),
        Column("statistic", "Item-trait chi-square", 1),
        Column("df", "df", "count"),
        Column("p_adjusted", "Adjusted p", "p"),
        Column("rmsd", "Gap, in points"),
        Column("verdict", "Verdict", "result"),
    ]
    misfits = joined(items.loc[items["misfits"], "item"].unique(), 12)
    finding = (
        f"{f'The model does not fit {misfits}' if misfits else 'No item misfits'}. The item-trait test is "
        f"significant for {(items['p_adjusted'] < ALPHA).sum() or 'none'} of the {len(items)} items."
    )
    footnote = (
        "The test sets mean scores in class intervals against those expected given each patient's total; "
        "the gap is their root mean square difference. Tests grow strict with the sample, and mean squares "
        f"stray in a small one, so an item misfits if a mean square is outside {min(mean_squares):g} to "
        f"{max(mean_squares):g} and its p, adjusted by Benjamini and Hochberg's method, is below {ALPHA:g}."
    )
    printed = items.assign(verdict=np.where(items["misfits"], "misfit", ""))
    return rasch.sample.table(
        "rasch_item_fit", "Item fit to the Rasch model", items, columns, finding, [footnote], printed
    )


def _curves(rasch: RaschTables, score: str) -> Block:
    return rasch.sample.curves(
        "rasch_curves",
        "Observed and expected scores under the Rasch model",
        score,
        rasch.fits[score].item_curves,
    )


def _andersen(rasch: RaschTables, gap: float) -> Table:
    tests = rasch.andersen
    columns = [
        Column("by", "Split by", "text"),
        N,
        Column("items", "Items", "count"),
        Column("statistic", "Chi-square", 1),
        Column("df", "df", "count"),
        Column("p_value", "p", "p"),
        Column("gap", "Largest gap"),
        Column("gap_item", "In item", "result"),
        STATUS,
    ]
    if splits := joined(tests.loc[tests["p_value"] < ALPHA, "by"].unique()):
        finding = f"The thresholds differ significantly when patients are split by {splits}."
    else:
        finding = "No test is significant." if tests["p_value"].count() else "No test could be made."
    footnote = (
        "The likelihood ratio of each group's own thresholds against common ones. An item is left out if "
        "one group never chose a category that another did, which is common at the median. The gap is "
        f"between an item's locations in the groups, in logits. Criterion: not both p < {ALPHA:g} and a gap "
        f"of {gap:g} or more."
    )
    return rasch.sample.table(
        "rasch_andersen", "Andersen's tests", tests, columns, finding, [footnote], tests.assign(reason="")
    )


def _q3(rasch: RaschTables) -> Table:
    pairs = rasch.q3
    columns = [
        Column("first", "Item", "result"),
        Column("second", "With", "result"),
        Column("q3", "Q3"),
        Column("above_mean", "Above the mean"),
        Column("p_adjusted", "Adjusted p", "p"),
        Column("verdict", "Verdict", "result"),
    ]
    finding = (
        f"The largest Q3 is {number(pairs['q3'].max())}. Dependence is found in "
        f"{counted(pairs['flagged'].sum(), 'pair')} of items."
    )
    footnote = (
        "Q3 is the correlation of two items' residuals. A pair is dependent if it lies more than 0.2 above "
        f"the mean of all pairs, and significantly above it. Up to {MOST_PAIRS} pairs of a score are "
        "printed."
    )
    printed = (
        pairs.assign(verdict=np.where(pairs["flagged"], "dependent", "")).groupby("score").head(MOST_PAIRS)
    )
    return rasch.sample.table(
        "rasch_q3", "Largest residual correlations (Q3)", pairs, columns, finding, [footnote], printed
    )


def _measures(rasch: RaschTables, featured: list[str]) -> Table:
    frame = rasch.measures
    rows = frame[frame["score"].isin(featured)]
    columns = [
        Column("raw", "Raw score", "text"),
        Column("measure", "Measure (logits)"),
        Column("se", "SE"),
        Column("scaled", "From 0 to 100", 1),
    ]
    footnotes = [
        "Warm's weighted estimate, for a form with every item answered. The raw score is the sum of the "
        "item scores, after any reversal and rescoring. The measures are an interval scale only so far as "
        "the model fits.",
        *["The table's CSV file has the other scores too."] * (len(rows) < len(frame)),
    ]
    finding = f"The measures run from {span(rows['measure'])} logits."
    return rasch.sample.table(
        "rasch_measures", "From raw score to interval measure", frame, columns, finding, footnotes, rows
    )
