"""The total-score link, as a section of the validation report or as a report of its own."""

from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np
import pandas as pd

from psychoval.link.chebyshev import CHECKED_POINTS, Approximation
from psychoval.link.figures import MODELS, information_curves, link_curves
from psychoval.report.document import Block, Bullets, Column, Document, Figure, Paragraph, Section, Table
from psychoval.report.numbers import number, percent
from psychoval.runs.record import Record
from psychoval.runs.record_section import record_section
from psychoval.workflows.link.results import LinkResults, LinkSummary

PRINTED_ROWS = 17
CURVE_LABELS = {
    "mean": "Mean total (pn1)",
    "sd": "SD of total (pn2)",
    "z_mean": "Mean z (pn3)",
    "z_sd": "SD of z (pn4)",
    "sd_at_mean": "SD of total, given its mean",
    "z_sd_at_mean": "SD of z, given its mean",
}
INTRODUCTION = (
    "The link gives the mean and SD of the total score at each value of the latent variable \u03c8. With it, "
    "a longitudinal model of totals alone estimates its parameters on the scale of the item response model."
)
Z_SCALE = (
    "Of n possible totals, the k-th from 0 has z = \u03a6\u207b\u00b9((k + 0.5) / n). "
    "This is the scale of the bounded integer (BI) models."
)
INFORMATION_MODELS = (
    "Fisher information in one visit, if each model were true. Items: the item response model. Exact total: "
    "the distribution of the sum. I-CV and I-BI: the continuous and bounded integer models with the link's "
    "mean and SD. As approximations, they can claim more than the total holds near the ends of the scale."
)


def link_sections(results: LinkResults) -> list[Section]:
    """For a report that already gives the fit's notes."""
    if len(results.links) == 1:
        blocks = link_blocks(results.links[0])
    else:
        blocks = [Section(_title(link), link_blocks(link)) for link in results.links]
    return [Section("Total-score link", [Paragraph(INTRODUCTION), *blocks])]


def link_report(
    results: LinkResults, bank: str, files: Mapping[str, Iterable[str]], record: Record
) -> Document:
    """`files` lists the exported files of each link."""
    opening: list[Block] = [Paragraph(INTRODUCTION), _overview(results)]
    sections = [Section("Summary", opening + ([Bullets(results.notes)] if results.notes else []))]
    for link in results.links:
        code = _export(link, link.approximation, files[link.name]) if link.approximation else []
        sections.append(Section(_title(link), [*link_blocks(link), *code]))
    return Document("Total-score link", bank, [*sections, record_section(record)])


def _title(link: LinkSummary) -> str:
    return "Total score" if link.name == "total" else f"Subscale: {link.name}"


def _name(link: LinkSummary, part: str) -> str:
    return f"link_{part}" if link.name == "total" else f"link_{link.name}_{part}"


def _caption(link: LinkSummary, text: str) -> str:
    return text if link.name == "total" else f"{text}: {link.name}"


def _scope(link: LinkSummary) -> str:
    return f"{_title(link)}; {link.items} items, {link.score_range[0]} to {link.score_range[1]}"


def _overview(results: LinkResults) -> Table:
    frame = pd.DataFrame(
        [
            (link.name, link.items, link.structure, *link.score_range, *link.psi_range, link.share_lost)
            for link in results.links
        ],
        columns=["score", "items", "structure", "lowest", "highest", "psi_low", "psi_high", "share_lost"],
    )
    columns = [
        Column("score", "Score", "text"),
        Column("items", "Items", "count"),
        Column("structure", "Structure", "text"),
        Column("lowest", "Lowest", 0),
        Column("highest", "Highest", 0),
        Column("psi_low", "\u03c8 from", 1),
        Column("psi_high", "\u03c8 to", 1),
        Column("share_lost", "Information lost by summing", "percent"),
    ]
    footnote = "The information is averaged over a standard normal \u03c8."
    return Table("links", "Links", frame, columns, footnotes=[footnote])


def link_blocks(link: LinkSummary) -> list[Block]:
    curves = link.curves
    bands = ["Shaded: pointwise 95% intervals from the fit's covariance."] if "mean_se" in curves else []
    if link.structure == "bifactor":
        bands.append("\u03c8 is the general factor. The SD includes the variation of the specific factors.")
    first, last, peak = curves.iloc[0], curves.iloc[-1], curves.loc[curves["sd"].idxmax()]
    on_score = (
        f"From \u03c8 = {number(first['psi'], 1)} to {number(last['psi'], 1)} the expected total goes from "
        f"{number(first['mean'], 1)} to {number(last['mean'], 1)}. Its SD runs from "
        f"{number(curves['sd'].min())} to {number(peak['sd'])}, and is largest at a total of "
        f"{number(peak['mean'], 1)}."
    )
    on_z = f"The SD of z runs from {number(curves['z_sd'].min(), 3)} to {number(curves['z_sd'].max(), 3)}."
    return [
        *(Paragraph(note, alert=True) for note in link.notes),
        Figure(
            _name(link, "score_scale"),
            _caption(link, "Mean and SD of the total score"),
            partial(link_curves, curves, ["score"]),
            on_score,
            _scope(link),
            bands,
        ),
        Figure(
            _name(link, "z_scale"),
            _caption(link, "Mean and SD of the total on the z scale"),
            partial(link_curves, curves, ["z"]),
            on_z,
            _scope(link),
            [Z_SCALE, *bands],
        ),
        _curve_table(link),
        *_information(link),
    ]


def _printed(frame: pd.DataFrame) -> pd.DataFrame:
    """Rows at whole values of psi, or evenly spaced ones where those are too few or too many."""
    whole = frame[frame["psi"] == frame["psi"].round()]
    return (
        whole if 5 <= len(whole) <= PRINTED_ROWS else frame.iloc[np.linspace(0, len(frame) - 1, 11).round()]
    )


def _curve_table(link: LinkSummary) -> Table:
    banded = "mean_se" in link.curves
    columns = [Column("psi", "\u03c8", 1)]
    for name, decimals in {"mean": 2, "sd": 2, "z_mean": 3, "z_sd": 3}.items():
        interval = (f"{name}_ci_low", f"{name}_ci_high") if banded else None
        columns.append(Column(name, CURVE_LABELS[name], decimals, interval))
    footnotes = ["In brackets: 95% intervals, by the delta method."] if banded else []
    return Table(
        _name(link, "curves"),
        _caption(link, "The link at selected values of \u03c8"),
        link.curves,
        columns,
        "",
        _scope(link),
        footnotes,
        printed=_printed(link.curves),
    )


def _information(link: LinkSummary) -> list[Block]:
    table = link.information
    best = table.loc[table["items"].idxmax()]
    finding = f"The items' information peaks at \u03c8 = {number(best['psi'], 1)}."
    if link.share_lost is not None:
        finding += f" Over a standard normal \u03c8, their sum loses {percent(link.share_lost)} of it."
    finding += f" S-CV is drawn with an SD of {number(link.residual_sd)}."
    s_cv = (
        "S-CV has a constant SD, the link's over a standard normal \u03c8; its height depends on that choice."
    )
    areas = "Grey: the part of each item, or of each set with a specific factor. The largest are named."
    columns = [
        Column("psi", "\u03c8", 1),
        *(Column(key, name) for key, name in MODELS.items() if key in table),
    ]
    columns += [Column("share_lost", "Lost by summing", "percent")] if "share_lost" in table else []
    title = _caption(link, "Information about \u03c8 under each model")
    draw = partial(information_curves, table, link.item_information, link.curves["mean"])
    return [
        Figure(
            _name(link, "information"), title, draw, finding, _scope(link), [INFORMATION_MODELS, s_cv, areas]
        ),
        Table(
            _name(link, "information"),
            _caption(link, "Information at selected values of \u03c8"),
            table,
            columns,
            "",
            _scope(link),
            [s_cv],
            printed=_printed(table),
        ),
    ]


def _export(link: LinkSummary, approximation: Approximation, files: Iterable[str]) -> list[Block]:
    frame = pd.DataFrame(
        [
            (CURVE_LABELS[name], *series.domain, series.degree, series.tolerance, series.largest_error)
            for name, series in approximation.series.items()
        ],
        columns=["curve", "from", "to", "degree", "tolerance", "largest_error"],
    )
    columns = [
        Column("curve", "Curve", "text"),
        Column("from", "From"),
        Column("to", "To"),
        Column("degree", "Degree", "count"),
        Column("tolerance", "Tolerance", 5),
        Column("largest_error", "Largest error", 5),
    ]
    footnotes = [
        f"Errors are against the link itself, at {CHECKED_POINTS:,} values of \u03c8.",
        "Outside its range each exported curve keeps the value at the nearer end. Widen the range if "
        "patients' estimates reach it.",
    ]
    finding = f"Degrees {frame['degree'].min()} to {frame['degree'].max()} meet the tolerances."
    title = _caption(link, "Chebyshev series in the exported code")
    return [
        Table(_name(link, "polynomials"), title, frame, columns, finding, _scope(link), footnotes),
        *(Paragraph(note, alert=True) for note in approximation.notes),
        Paragraph(f"Files: {', '.join(files)}."),
    ]
