"""`logistic_dif`: differential item functioning by ordinal logistic regression."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc

from psychoval.data.alignment import aligned
from psychoval.data.answers import ItemSpec, read_scores
from psychoval.data.readers.frames import plain
from psychoval.diagnostics.dif.groups import SMALLEST_GROUP, membership, with_group
from psychoval.errors import DataError, NotEvaluableError, PlanError, listing, suggestion
from psychoval.irt.fitting.confirmatory import fit_responses
from psychoval.irt.fitting.estimation import WIDEST_PRIOR
from psychoval.irt.fitting.responses import declared_items, prepare_scores
from psychoval.irt.scoring.eap import score_checked
from psychoval.numerics.proportional_odds import nested_deviances
from psychoval.results import Bools, Floats, Ints, Result

if TYPE_CHECKING:
    from psychoval.data.instrument import Instrument

MATCHING = ("irt", "total")
# By criterion, what an item must be for purification to flag it.
CRITERIA = {"chi_square": ["significant"], "mcfadden": ["important"], "both": ["significant", "important"]}
IMPORTANT_R2 = 0.02
_MOST_ROUNDS = 10
_COMPARISONS = ("12", "13", "23")
_COLUMNS = [
    "n",
    "categories",
    "df_12",
    *(f"{name}_{models}" for name in ("chi_square", "p", "mcfadden") for models in _COMPARISONS),
    "slope_change_12",
]


@dataclass(frozen=True, repr=False, eq=False)
class LogisticDif(Result):
    """Model 1 has the matching score, model 2 adds the group, and model 3 their interaction.

    Attributes
    ----------
    table : DataFrame
        By item: `chi_square_`, `p_` and the gain in `mcfadden_` R2 for models `12` (uniform DIF), `23`
        (non-uniform) and `13` (both); `slope_change_12`; and the flags `significant` and `important`.
        Tests 12 and 23 have `df_12` degrees of freedom, and test 13 twice that.
    groups : DataFrame
        Each group's size and mean matching score, the reference first.
    rounds : int
        How many times the matching score was computed.
    problems : tuple of str
        Why the matching score can't be trusted.
    """

    matching: str
    table: pd.DataFrame
    groups: pd.DataFrame
    rounds: int
    problems: tuple[str, ...]
    notes: tuple[str, ...]
    matching_scores: pd.Series = field(repr=False)

    def heading(self) -> str:
        return f"Ordinal logistic DIF between {listing(self.groups.index)}"

    def summary(self) -> pd.DataFrame:
        return self.table[["p_12", "p_23", "p_13", "mcfadden_13", "significant", "important"]]


def logistic_dif(
    items: pd.DataFrame,
    group: ArrayLike | str,
    instrument: "Instrument | None" = None,
    *,
    matching: str | ArrayLike = "irt",
    criterion: str = "chi_square",
    alpha: float = 0.01,
    important: float = IMPORTANT_R2,
    smallest_cell: int = 5,
    reference: object = None,
    smallest_group: int = SMALLEST_GROUP,
) -> LogisticDif:
    """Test each item of one scale for DIF by proportional-odds regression, with McFadden's R2 as its size.

    Parameters
    ----------
    items : table
        One column an item; blanks are missing answers. With an instrument, other columns are ignored.
    group : column or str
        Each row's group, or the name of the column that holds it.
    instrument : Instrument, optional
        Declares categories, reversed items and missing codes.
    matching : {"irt", "total"} or column
        What patients are matched on. "irt" is the graded model's EAP score, purified: flagged items get
        each group's own parameters, until the flags settle. "total" is the sum over complete rows.
    criterion : {"chi_square", "mcfadden", "both"}
        Whether purification flags the `significant` items, the `important` ones, or those that are both.
    alpha : float
        An item is significant if any of its three tests has a p-value of at most this.
    important : float
        The gain in McFadden's R2, from model 1 to model 3, from which an item's DIF is important.
    smallest_cell : int
        A category with fewer patients in some group is merged with the one below. 0 merges nothing.
        An item that this would leave with one category is cut in two, if each side has this many in all.
    reference : optional
        The group that is listed first. No test depends on it.
    smallest_group : int
        Groups with fewer patients are left out.

    Returns
    -------
    LogisticDif
        Its `table` has a row for each item.

    References
    ----------
    Choi, S. W., Gibbons, L. E. and Crane, P. K. (2011). lordif: an R package for detecting differential
    item functioning using iterative hybrid ordinal logistic regression/item response theory and Monte
    Carlo simulations. Journal of Statistical Software, 39(8), 1-30.

    Examples
    --------
    >>> import numpy as np, pandas as pd, psychoval as pv
    >>> rng = np.random.default_rng(1)
    >>> latent = rng.normal(size=(600, 1)) + rng.normal(size=(600, 8))
    >>> latent[300:, 0] += 1
    >>> items = pd.DataFrame(np.digitize(latent, [-1, 0, 1])).add_prefix("q")
    >>> table = pv.logistic_dif(items, np.repeat(["English", "French"], 300)).table
    >>> table.index[table["important"]].tolist()
    ['q0']
    """
    method = matching if isinstance(matching, str) else "given"
    if isinstance(matching, str) and matching not in MATCHING:
        raise PlanError(f"The matching score '{matching}' is unknown. {suggestion(matching, MATCHING)}")
    if criterion not in CRITERIA:
        raise PlanError(f"The criterion '{criterion}' is unknown. {suggestion(criterion, CRITERIA)}")
    if not (0 < alpha < 1 and 0 < important < 1):
        raise PlanError("alpha and important must lie between 0 and 1, such as 0.01 and 0.02.")
    items, group = with_group(plain(items), group)
    specs = declared_items(items, instrument, {})
    scores, names = read_scores(items, specs), [spec.name for spec in specs]
    given = scores.sum(axis=1) if isinstance(matching, str) else _given(items, matching)
    lacking = np.isnan(given) & (method != "irt") & ~np.isnan(scores).all(axis=1)
    members = membership(group, np.where(lacking[:, None], np.nan, scores), reference, False, smallest_group)
    kept = members.codes >= 0
    codes, match = members.codes[kept], given[kept]
    merged = np.column_stack([_merged(column, codes, smallest_cell) for column in scores[kept].T])

    def regress(match: Floats) -> pd.DataFrame:
        if not match.std() > 0:
            raise NotEvaluableError("The matching score is the same for every patient.")
        standard = (match - match.mean()) / match.std()
        rows = [_regressions(column, standard, codes) for column in merged.T]
        table = pd.DataFrame(rows, pd.Index(names, name="item"), _COLUMNS)
        table["significant"] = (table[[f"p_{models}" for models in _COMPARISONS]] <= alpha).any(axis=1)
        table["important"] = table["mcfadden_13"] >= important
        return table

    rounds, problems, notes = 1, tuple[str, ...](), []
    if method == "irt":
        flagged, tried = np.zeros(len(names), dtype=bool), []
        for rounds in range(1, _MOST_ROUNDS + 1):  # noqa: B007
            match, problems = _latent_scores(merged, names, codes, flagged, members.names)
            table = regress(match)
            tried.append(flagged.tolist())
            flagged = table[CRITERIA[criterion]].all(axis=1).to_numpy()
            if flagged.tolist() in tried or not (table["p_13"].notna() & ~flagged).any():
                break
        if flagged.any() and not (table["p_13"].notna() & ~flagged).any():
            notes.append(
                "Every item was flagged, so none is left to match the groups on, and purification stopped. "
                "In a large sample, give criterion='mcfadden'."
            )
        elif flagged.tolist() != tried[-1]:
            notes.append(f"The flags did not settle in {rounds} rounds of purification; the last is shown.")
    else:
        table = regress(match)
    if table["p_13"].isna().all():
        raise NotEvaluableError(f"No item has two categories that {smallest_cell} patients chose.")
    if members.unlinked:
        notes.append(
            f"Not compared, as they share no item with the other groups: {listing(members.unlinked)}."
        )
    if lacking.any():
        notes.append(f"{lacking.sum()} patients have no matching score and were left out.")
    notes += _item_notes(table, scores[kept], smallest_cell, len(members.names))
    sizes = np.bincount(codes)
    groups = {"n": sizes, "mean_matching_score": np.bincount(codes, match) / sizes}
    return LogisticDif(
        matching=method,
        table=table,
        groups=pd.DataFrame(groups, pd.Index(members.names, name="group")),
        rounds=rounds,
        problems=problems,
        notes=(*problems, *members.notes, *notes),
        matching_scores=pd.Series(match, items.index[kept], name="matching_score"),
    )


def _given(items: pd.DataFrame, matching: Any) -> Floats:
    try:
        scores = pd.Series(aligned(items, matching)[1]).to_numpy(float, na_value=np.nan)
    except (TypeError, ValueError):
        raise DataError("The matching score must be one column of numbers, one for each row.") from None
    return np.where(np.isfinite(scores), scores, np.nan)


def _merged(scores: Floats, codes: Ints, smallest_cell: int) -> Floats:
    """Categories from 0. A group that has too few answers to the item for two of them loses its answers."""
    seen = ~np.isnan(scores)
    seen &= (np.bincount(codes, seen) >= 2 * smallest_cell)[codes]
    levels, categories = np.unique(scores[seen], return_inverse=True)
    counts = np.zeros((codes.max() + 1, len(levels)))
    np.add.at(counts, (codes[seen], categories), 1)
    enough = (counts[counts.any(axis=1)] >= smallest_cell).all(axis=0)
    new = np.maximum(np.cumsum(enough) - 1, 0)
    if len(levels) > 1 and not new.any():
        # An answer that one group hardly gives may be the largest DIF of all, so the evenest cut is kept.
        below = counts.sum(axis=0).cumsum()
        smaller = np.minimum(below, below[-1] - below)
        new = (np.arange(len(levels)) > smaller.argmax()) * (smaller.max() >= smallest_cell)
    merged = np.full(len(scores), np.nan)
    merged[seen] = new[categories]
    return merged


def _regressions(column: Floats, match: Floats, codes: Ints) -> list[float]:
    seen = ~np.isnan(column)
    outcome, match, codes = column[seen].astype(int), match[seen], codes[seen]
    focal = codes == np.flatnonzero(np.bincount(codes))[1:, None]
    df, categories = len(focal), outcome.max(initial=-1) + 1
    if not df or categories < 2:
        return [len(outcome), categories, df, *[np.nan] * (len(_COLUMNS) - 3)]
    predictors = np.vstack([match, focal, focal * match])
    (null, first, second, third), slopes = nested_deviances(outcome, predictors, [1, 1 + df, 1 + 2 * df])
    gains = np.maximum([first - second, first - third, second - third], 0)
    change = abs(slopes[1][0] / slopes[0][0] - 1)
    return [len(outcome), categories, df, *gains, *chdtrc([df, 2 * df, df], gains), *(gains / null), change]


def _latent_scores(
    merged: Floats, names: Sequence[str], codes: Ints, flagged: Bools, groups: Sequence[str]
) -> tuple[Floats, tuple[str, ...]]:
    """EAP scores from a graded model in which a flagged item is a different item in each group."""
    columns: dict[str, Floats] = {}
    for name, column, split in zip(names, merged.T, flagged, strict=True):
        if split:
            columns |= {
                f"{name} ({own})": np.where(codes == k, column, np.nan) for k, own in enumerate(groups)
            }
        else:
            columns[name] = column
    columns = {name: column for name, column in columns.items() if np.fmax.reduce(column) > 0}
    if len(columns) < 3:
        raise NotEvaluableError(
            "Matching on an IRT score needs three items that vary once their sparse categories are merged."
        )
    specs = [ItemSpec(name, tuple(range(int(np.nanmax(column)) + 1))) for name, column in columns.items()]
    scores = np.column_stack(list(columns.values()))
    responses = prepare_scores(specs, scores, "graded", {})
    fit = fit_responses(responses, "unidimensional", {})
    if not fit.converged:  # a steep item with a rare answer often has no finite slope in one group
        fit = fit_responses(responses, "unidimensional", {}, prior=WIDEST_PRIOR)
    # A patient who answered none of these items is tested on none either.
    return score_checked(fit.bank, scores)["theta"].fillna(0).to_numpy(), fit.problems


def _item_notes(table: pd.DataFrame, scores: Floats, smallest_cell: int, groups: int) -> list[str]:
    tested = table["p_13"].notna()
    chosen = {
        f"Categories with fewer than {smallest_cell} patients in some group were merged": tested
        & (table["categories"] < pd.DataFrame(scores).nunique().to_numpy()),
        "Compared only among the groups that answered": tested & (table["df_12"] < groups - 1),
        "Not tested, for want of enough patients in two groups and in two categories": ~tested,
    }
    return [f"{text}: {listing(table.index[items])}." for text, items in chosen.items() if items.any()]
