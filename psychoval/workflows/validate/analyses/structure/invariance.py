"""Measurement invariance of each scale's factor model across groups."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from psychoval.data.study.selection import Selection
from psychoval.errors import listing
from psychoval.factor.invariance import Invariance, invariance
from psychoval.factor.structures import GENERAL
from psychoval.progress import announce
from psychoval.report.document import Block, Column
from psychoval.report.numbers import number, p_value
from psychoval.report.prose import in_a_sentence, joined
from psychoval.workflows.validate.analyses.structure.cfa_plan import CfaKeys, CfaLimits, InvariancePlan
from psychoval.workflows.validate.analyses.structure.logistic_dif import (
    BY,
    FEWEST_ITEMS,
    LogisticLimits,
    regressions,
)
from psychoval.workflows.validate.analyses.structure.sample import (
    ALPHA,
    Sample,
    Scale,
    Verdicts,
    stacked,
    verdicts_on,
)
from psychoval.workflows.validate.analysis import Analysis, N, Scope
from psychoval.workflows.validate.cohort import Score
from psychoval.workflows.validate.properties import INVARIANCE
from psychoval.workflows.validate.study_plan import Need, StudyPlan
from psychoval.workflows.validate.verdicts import MET, Criterion, Row, not_evaluable

LEVEL = Column("level", "Held equal", "text")
MOST_PRINTED = 3


@dataclass(frozen=True, eq=False)
class FactorInvariance(Analysis):
    name, section, topic, once = "invariance", "Factor structure", "Invariance", True
    kept = "levels items groups notes"
    body = "invariance"
    cites = "Wu 2016, Satorra 2000"
    bears_on = INVARIANCE

    sample: Sample
    verdicts: Verdicts
    levels: pd.DataFrame  # each table is by score and grouping column
    items: pd.DataFrame
    groups: pd.DataFrame
    notes: Sequence[str] = ()

    @classmethod
    def needs(cls, plan: StudyPlan) -> Iterator[Need]:
        for test in cfa.invariance if (cfa := CfaKeys.of(plan).cfa) else ():
            named = (
                []
                if test.reference is None
                else [Selection("invariance: reference", test.column, [test.reference])]
            )
            yield Need(test.column, selections=named, groups=True)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        if not ((plan := CfaKeys.of(scope.plan).cfa) and plan.invariance):
            return None
        sample = Sample.of(scope, plan, [test.column for test in plan.invariance])
        verdicts, levels, items, groups, notes = [], [], [], [], []
        for scale in sample.required("cfa: invariance", FEWEST_ITEMS):
            # Items measure the first-order factors, whatever stands above them.
            first = next(iter(plan.structure), "correlated") if scale.domains else "unidimensional"
            options = plan.options(scale, "correlated" if first == "second_order" else first)
            for test in plan.invariance:
                announce(f"Testing invariance by {test.column}")
                found, keys = (
                    _tested(sample, scale, test, options),
                    {"score": scale.name, "by": scope.plan.label_of(test.column)},
                )
                verdicts.append((scale.name, _criterion(sample, scale, test, found)))
                if not isinstance(found, str):
                    levels.append(found.table.reset_index().assign(**keys))
                    items.append(found.item_tests.reset_index().assign(**keys))
                    groups.append(_by_factor(found.groups).assign(**keys))
                    notes += sample.about(
                        scale.name, (f"Invariance by {keys['by']}: {note}" for note in _pooled(found.notes))
                    )
        steps = "difference difference_df difference_p cfi_change rmsea_change srmr_change"
        return cls(
            sample,
            verdicts,
            stacked(levels, f"score by level proper statistic df p_value cfi tli rmsea srmr {steps}"),
            stacked(items, "score by level item statistic df p_value p_adjusted"),
            stacked(groups, "score by group factor n mean mean_se variance variance_se"),
            notes,
        )

    def judge(self, scope: Scope, score: Score) -> list[Criterion]:
        return verdicts_on(self.verdicts, scope, score)

    def blocks(self, scope: Scope) -> Iterator[Block]:
        if len(self.levels):
            yield self._levels(scope)
            yield from self._items()
            yield self._groups()
        yield from self.sample.unevaluable(self.verdicts)

    def _levels(self, scope: Scope) -> Block:
        columns = [
            BY,
            LEVEL,
            Column("statistic", "Chi-square", 1),
            Column("df", "df", "count"),
            *(Column(name, name.upper(), 3) for name in ("cfi", "rmsea", "srmr")),
            Column("difference", "Difference", 1),
            Column("difference_df", "Its df", "count"),
            Column("difference_p", "p", "p"),
        ]
        footnotes = [
            "The configural model holds only the pattern of loadings equal, and each later level adds to "
            "the one before, as Wu and Estabrook identify them. The difference is Satorra's scaled and "
            "shifted test against that level; with 0 df there is none. Changes in the scaled indices are "
            "not judged, since constraints can improve them.",
            f"Criterion: the configural model fits, and either no level is rejected (at {ALPHA:g}, shared "
            "among the levels) or the difference is unimportant: by ordinal logistic regression, no "
            f"significant item gains {LogisticLimits.of(scope.plan).mcfadden:g} in McFadden's R².",
        ]
        finding = self.sample.tally(self.verdicts)
        if any(row.status == MET and "rejected" in row.reason for _, row in self.verdicts):
            finding += " Where a level is rejected and the criterion is met, no item differs importantly."
        return self.sample.table(
            "invariance", "Measurement invariance", self.levels, columns, finding, footnotes
        )

    def _items(self) -> Iterator[Block]:
        if (items := self.items).empty:
            return
        worst = items.sort_values("statistic", ascending=False).sort_values("p_value", kind="stable")
        worst = worst.groupby(["score", "by"]).head(MOST_PRINTED).sort_index()
        columns = [
            BY,
            Column("level", "Held equal", "result"),
            Column("item", "Item", "result"),
            Column("statistic", "Chi-square", 1),
            Column("df", "df", "count"),
            Column("p_adjusted", "Adjusted p", "p"),
        ]
        named = joined(items.loc[items["p_adjusted"] < ALPHA, "item"].unique(), 12)
        finding = f"The tests find a difference between the groups in {named or 'no item'}."
        footnote = (
            "Robust score tests of freeing one item, adjusted by Benjamini and Hochberg's method within "
            f"each level. The {MOST_PRINTED} clearest of each comparison are printed. One item's difference "
            "raises the others' tests too, so free one at a time."
        )
        yield self.sample.table(
            "invariance_items", "Where the groups differ most", items, columns, finding, [footnote], worst
        )

    def _groups(self) -> Block:
        groups = self.groups
        columns = [
            BY,
            Column("group", "Group", "text"),
            *[Column("factor", "Factor", "text")] * (groups["factor"].nunique() > 1),
            N,
            Column("mean", "Factor mean"),
            Column("mean_se", "SE"),
            Column("variance", "Factor variance"),
        ]
        finding = (
            f"The largest difference from the reference group is {number(groups['mean'].abs().max())} SD."
        )
        footnote = (
            "From the last level, and so meaningful only where invariance holds. The first group is the "
            "reference."
        )
        return self.sample.table(
            "invariance_groups", "The groups' factor means", groups, columns, finding, [footnote]
        )


def _tested(sample: Sample, scale: Scale, test: InvariancePlan, options: dict[str, Any]) -> Invariance | str:
    modelled = [item for own in options["domains"].values() for item in own]
    return sample.tried(
        scale,
        lambda: invariance(
            scale.answers,
            scale.answers[test.column],
            scale.instrument,
            free=test.free_among(modelled if options["structure"] == "correlated" else scale.items),
            reference=test.reference,
            smallest_group=sample.smallest_group,
            **options,
        ),
    )


def _criterion(sample: Sample, scale: Scale, test: InvariancePlan, found: Invariance | str) -> Criterion:
    freed = listing(item for item in test.freed if item in scale.items)
    name = f"{'Partial invariance' if freed else 'Invariance'} by {sample.scope.plan.label_of(test.column)}"
    rule = "No level is rejected, or no item differs importantly"
    if isinstance(found, str):
        return Criterion(name, rule, **not_evaluable(found))
    steps = found.table.dropna(subset="difference_p").query("difference_df > 0")
    result = (
        "p: " + ", ".join(f"{level} {p_value(p)}" for level, p in steps["difference_p"].items())
        if len(steps)
        else ""
    )
    result += f". Free: {freed}" * bool(result and freed)
    judged = Criterion(name, rule, result, **_verdict(sample, scale, test, found, steps["difference_p"]))
    by = sample.scope.plan.label_of(test.column)
    if judged.status == MET:
        return judged.worded(f"the factor model is {'partly ' * bool(freed)}invariant by {by}")
    return judged.worded(
        f"the factor model differs by {by}: {in_a_sentence(judged.reason.partition('. ')[0].rstrip('.'))}"
    )


def _verdict(
    sample: Sample, scale: Scale, test: InvariancePlan, found: Invariance, p_values: pd.Series
) -> Row:
    configural = found.table.iloc[0]
    if found.problems:
        return not_evaluable(found.problems[0])
    if configural["df"] and not CfaLimits.of(sample.scope.plan).fits(configural.to_dict())[0]:
        return not_evaluable("The configural model does not fit, so no later level can be judged.")
    if p_values.empty:
        return not_evaluable("No level restricts the model, so there is no test.")
    met, said = True, ""
    if rejected := listing(p_values.index[p_values < ALPHA / len(p_values)]):
        met, size = _unimportant(sample, scale, test)
        said = f"Equal {rejected} are rejected, {size}."
    said = f"{said} {sample.on_groups(scale, test.column, found.groups['n'], met)}".strip()
    return scale.judged(met, said, n=int(found.groups["n"].sum()))


def _unimportant(sample: Sample, scale: Scale, test: InvariancePlan) -> tuple[bool, str]:
    """In a large sample the test rejects trivia, so the items' own effect sizes decide."""
    dif = regressions(sample, scale, test.column)
    if isinstance(dif, str) or dif.problems:
        return False, "and the size of the difference can't be estimated"
    items = dif.table[~dif.table.index.isin(test.freed)]
    if important := listing(items.index[items["important"]]):
        return False, f"and the difference is important in {important}"
    if untested := listing(items.index[items["p_13"].isna()]):
        return False, f"and the size of the difference can't be estimated in {untested}"
    return (
        True,
        f"but no item's difference is important (largest gain in R² {number(items['mcfadden_13'].max(), 3)})",
    )


def _by_factor(groups: pd.DataFrame) -> pd.DataFrame:
    """A row for each group and factor. Each factor has a mean and a variance, with their SEs."""
    moments, names = groups.drop(columns="n"), ["mean", "mean_se", "variance", "variance_se"]
    means = moments.columns[: moments.shape[1] // 2 : 2]
    parts = [
        groups[["n", mean, f"{mean}_se", f"variance{mean[4:]}", f"variance{mean[4:]}_se"]]
        .set_axis(["n", *names], axis=1)
        .assign(factor=mean[5:] or GENERAL)
        for mean in means
    ]
    return pd.concat(parts).reset_index()


def _pooled(notes: Iterable[str]) -> list[str]:
    """A long scale has a note on merged categories for nearly every item."""
    notes = list(notes)
    return (
        notes
        if len(notes) <= 8
        else [*notes[:6], f"There are {len(notes) - 6} more notes, which psychoval.invariance gives."]
    )
