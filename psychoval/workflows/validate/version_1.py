"""The `results.json` of release 0.1.0, in the form of version 2; and which of its results are superseded."""

from functools import reduce
from operator import getitem
from pathlib import PurePath
from typing import Any

from psychoval.runs.stored import Stored, picked

# For each analysis of a population: its tables, and where they stood in an entry of "evidence".
MOVED = {
    "completion": {"visits": "completion"},
    "missing_answers": {"items": "items.missing"},
    "responses": {"categories": "items.responses", "endorsement": "items.endorsement"},
    "polychorics": {"matrices": "items.correlations", "summary": "items.correlation_summary"},
    "item_total": {"items": "reliability.item_total"},
    "distributions": {"scores": "distributions"},
    "consistency": {"coefficients": "reliability.consistency"},
    "retest": {"agreement": "reliability.retest"},
    "comparators": {"correlations": "validity.correlations"},
    "known_groups": {"tests": "validity.known_groups", "groups": "validity.group_scores"},
    "responsiveness": {
        "correlations": "validity.change_correlations",
        "effect_sizes": "validity.effect_sizes",
    },
}

SUPERSEDED = (
    "Release 0.1.0 recommended the range of all thresholds, and took an anchor's median for responders. Both "
    "move with the share who changed, so the recommendation is now model-based. To keep a median, name it "
    "under 'meaningful_change', as {method: median, anchors: COLUMN, visits: VISIT}. It also judged "
    "structure by the ASQoL paper's cut-offs, which often fail a sound instrument, and counted convergence "
    "as a criterion. The defaults are now COSMIN's; 'irt: {criteria: asqol}' keeps the earlier cut-offs. "
    "An item-total correlation now fails only if significantly below 0.3, unless 'criteria: item_total' is "
    "stated. DIF is now tested with free slopes, unless 'irt: structure' is rasch."
)
REJUDGED = (
    "Meaningful ",
    "Convergence of the IRT fits",
    "Dimensionality",
    "IRT model fit",
    "Stable slopes",
    "Local independence",
    "Item fit",
    "A total score is supported",
    "Item-total correlation",
    "DIF by ",
)
# By the start of a table's name: its superseded rows and columns.
ROWS = {
    ("criteria_overview", "recommended", "ranges", "dif_"): lambda row: True,
    ("criteria",): lambda row: row.get("property", "").startswith(REJUDGED),
    ("thresholds",): lambda row: row.get("method") == "adjusted_2022",
    ("responders",): lambda row: row.get("source") != "The plan",
}
COLUMNS = {
    "thresholds": ("in_range",),
    "sides": ("range_low", "range_high", "reason"),
    "item_total": ("status", "reason"),
}
# All that stands under one of these keys goes by the name of its files.
FILED_AS = {"dif": "dif_", "item_total": "item_total"}


def superseded_apart(file: str, content: Any) -> tuple[Any, list[Any]]:
    """A file's content less what has been superseded since release 0.1.0; and that."""
    gone: list[Any] = []

    def rest(name: str, part: Any) -> Any:
        if isinstance(part, dict):
            held = name in FILED_AS.values()
            inner = {key: rest(name if held else FILED_AS.get(key) or key, own) for key, own in part.items()}
            return {key: value for key, value in inner.items() if key not in ("ranges", "recommended")}
        if isinstance(part, list) and all(isinstance(row, dict) for row in part):
            dropped = next(
                (test for start, test in ROWS.items() if name.startswith(start)), lambda row: False
            )
            gone.extend(filter(dropped, part))
            part[:] = [row for row in part if not dropped(row)]
            columns = next((own for start, own in COLUMNS.items() if name.startswith(start)), ())
            gone.extend(row.pop(column, None) for row in part for column in columns)
        return part

    return rest(PurePath(file).stem, content), gone


def from_version_1(old: Stored) -> Stored:
    analyses: Stored = {"sample": picked(old, "accounting characteristics")}
    for evidence in old["evidence"]:
        parts = {
            name: {key: reduce(getitem, place.split("."), evidence) for key, place in places.items()}
            for name, places in MOVED.items()
        }
        parts["item_total"]["copies"] = old["copies"]
        for name, part in (parts | picked(evidence, "change treatment")).items():
            if part and (name not in MOVED or any(part.values())):
                analyses.setdefault(name, {})[evidence["population"]] = part
    if calibration := old["calibration"]:
        analyses["item_models"] = picked(calibration, "population visit reason problems convergence")
        analyses["item_models"] |= calibration["analyses"] or {}
        analyses["link"] = {"links": [], "notes": []} | (old["link"] or {}) | {"reason": old["link_problem"]}
        for link in analyses["link"]["links"]:
            del link["approximation"]  # always null: only `psychoval link` makes one
    return picked(old, "visits baseline notes scores criteria") | {
        "populations": {evidence["population"]: evidence["patients"] for evidence in old["evidence"]},
        "analyses": analyses,
    }
