"""Defects of structure: a further dimension, dependent pairs and items that misfit.

Each must be significant, after adjustment for the number of tests, and large.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import chndtr

from psychoval.diagnostics.modification import Split
from psychoval.diagnostics.multiplicity import benjamini_hochberg, bonferroni
from psychoval.diagnostics.rest_scores import rest_scores
from psychoval.diagnostics.skips import real_shares
from psychoval.irt.fitting.structures import Domains
from psychoval.runs.stored import Stored
from psychoval.workflows.validate.analyses.item_models.candidates import Candidate
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan, IrtCriteria

FEWEST_TO_DIVIDE = 4
S_X2_COLUMNS = ["statistic", "df", "p_value", "p_adjusted", "rmsea", "w", "p_large"]


@dataclass(frozen=True, eq=False)
class Defects:
    """What was not evaluable is held as its reason."""

    split_model: Candidate  # the structure that the plan declares
    splits: Mapping[str, Split | None] | str  # by declared domain, or "" for all items; None if untested
    divided: tuple[str, ...]  # those with two dimensions
    pair_model: Candidate
    pairs: pd.DataFrame | str
    dependent: pd.Index
    items: pd.DataFrame  # `misfit` says what is wrong with each, if anything

    @property
    def misfitting(self) -> list[str]:
        return list(self.items.index[self.items["misfit"] != ""])

    def stored(self) -> Stored:
        splits = self.splits
        return {
            "splits": splits
            if isinstance(splits, str)
            else [
                {"domain": name, **asdict(split), "divided": name in self.divided}
                for name, split in splits.items()
                if split
            ],
            "pair_model": self.pair_model.name,
            "pairs": self.pairs,
            "items": self.items,
        }


def find_defects(
    models: Mapping[str, Candidate],
    chosen: Candidate,
    declared: Domains,
    plan: CalibrationPlan,
) -> Defects:
    limits, one_factor = plan.criteria, models["unidimensional"]
    assert chosen.fit
    # Slopes that are wrongly held equal, or at published values, would pass for dependence.
    free = one_factor if len(chosen.fit.bank.factors) == 1 and one_factor.sound else chosen
    claimed = models.get("correlated" if declared else "unidimensional")
    split_model = claimed if claimed and (claimed.sound or not declared) else free
    splits = _splits(split_model, declared)
    divided = tuple(
        name
        for name, split in ({} if isinstance(splits, str) else splits).items()
        if split
        and split.p_adjusted < limits.false_discovery_rate
        and split.correlation < limits.dimension_correlation
    )
    pair_model, pairs = free, _pairs(free, limits)
    # A factor that nobody declared may be no more than a dependent pair, and must not hide it.
    if not declared and not plan.structure and one_factor.sound and free is not one_factor:
        alone = _pairs(one_factor, limits)
        items = [item for pair in _dependent(alone) for item in pair]
        if items and len(set(items)) == len(items):
            pair_model, pairs = one_factor, alone
    dependent = _dependent(pairs)
    if limits.local_dependence:
        standardized = chosen.dependence.table["standardized"]
        dependent = standardized.index[standardized > limits.local_dependence]
    return Defects(split_model, splits, divided, pair_model, pairs, dependent, _items(chosen, limits))


def _splits(model: Candidate, declared: Domains) -> dict[str, Split | None] | str:
    if model.fit is None:
        return model.reason
    names = model.fit.responses.names
    sets = {name: np.flatnonzero(np.isin(names, items)) for name, items in (declared or {"": names}).items()}
    if not (sets := {name: own for name, own in sets.items() if len(own) >= FEWEST_TO_DIVIDE}):
        return {}
    if isinstance(tests := model.modifications, str):
        return tests
    splits = {name: tests.split(members) for name, members in sets.items()}
    return {
        name: split and replace(split, p_adjusted=float(bonferroni(np.array(split.p_adjusted), len(sets))))
        for name, split in splits.items()
    }


def _pairs(model: Candidate, limits: IrtCriteria) -> pd.DataFrame | str:
    if isinstance(tests := model.modifications, str):
        return tests
    return tests.pairs(limits.residual_correlation, limits.false_discovery_rate)


def _dependent(pairs: pd.DataFrame | str) -> pd.Index:
    """The largest first."""
    if isinstance(pairs, str):
        return pd.Index([])
    return pairs[pairs["dependent"]].sort_values("correlation", key=abs, ascending=False).index


def sized_s_x2(model: Candidate, limits: IrtCriteria) -> pd.DataFrame:
    """With each item's size `w`, and `p_large` for a size above the limit."""
    assert model.fit
    if isinstance(found := model.item_fit, str):
        return pd.DataFrame(np.nan, pd.Index(model.fit.responses.names, name="item"), S_X2_COLUMNS)
    statistic, df = found.table["statistic"].to_numpy(), found.table["df"].to_numpy()
    n = found.n * real_shares(model.fit).diagonal() ** 2
    # Thin cells make a test against no misfit at all too ready to find some.
    p_large = benjamini_hochberg(1 - chndtr(statistic, df, n * limits.item_misfit**2))
    return found.table.assign(w=np.sqrt((statistic - df).clip(0) / n), p_large=p_large)


def _items(model: Candidate, limits: IrtCriteria) -> pd.DataFrame:
    assert model.fit
    alpha = limits.false_discovery_rate
    table = sized_s_x2(model, limits).join(rest_scores(model.fit, limits.item_rest))
    stated = (table["p_adjusted"] < alpha) & (table["rmsea"] >= (limits.rmsea or np.inf))
    disordered = [f"scores {row.lower:g} and {row.higher:g} out of order" for row in table.itertuples()]
    misfit = np.select(
        [
            (table["p_weak"] < alpha) & ~(table["p_order"] < alpha),
            table["p_order"] < alpha,
            (table["p_large"] < alpha) | stated,
        ],
        [np.array("does not rise with the others"), np.array(disordered), np.array("S-X2")],
        "",
    )
    return table.assign(misfit=misfit)
