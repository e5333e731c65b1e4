"""The plan of a validation: the shared keys, and those of each analysis."""

from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

from pydantic import create_model, model_validator

from psychoval.data.levels import fold
from psychoval.data.plans.base import PlanModel
from psychoval.data.study.declared import Declaration
from psychoval.data.study.selection import Selection
from psychoval.errors import listing, suggestion
from psychoval.workflows.validate.analyses import ANALYSES
from psychoval.workflows.validate.analyses.item_models.plan import IrtKeys
from psychoval.workflows.validate.study_plan import Criteria, Need, StudyPlan

# Notes name columns in the order read. With this order, those of an earlier folder are reproduced.
READ_FIRST = ("sample", "populations", "retest", "known_groups", "treatment", "item_models", "change")


def joined(name: str, parts: Iterable[type[PlanModel]], shared: type[PlanModel]) -> type[PlanModel]:
    """One model with the keys and checks of every part. A name used twice would hide one of them."""

    def names(model: type[PlanModel]) -> set[str]:
        return {*model.model_fields, *model.__pydantic_decorators__.model_validators}

    own = [part for part in dict.fromkeys(parts) if part is not shared]
    uses = Counter(key for part in own for key in names(part) - names(shared))
    if twice := [key for key, times in uses.items() if times > 1]:
        raise TypeError(f"Two analyses define {listing(twice)}.")
    return create_model(name, __base__=tuple(reversed(own)), __module__=__name__, __doc__=shared.__doc__)


if TYPE_CHECKING:
    AllKeys = StudyPlan
    AllCriteria = Criteria
else:
    AllKeys = joined("AllKeys", (analysis.keys for analysis in ANALYSES), StudyPlan)
    AllCriteria = joined("AllCriteria", (analysis.limits for analysis in ANALYSES), Criteria)


class ValidationPlan(AllKeys):
    """A section with no input is left out of the report."""

    criteria: AllCriteria = AllCriteria()

    @model_validator(mode="after")
    def _check_needs(self) -> Self:
        scales = self.instrument.scales
        undirected = [
            name for name in IrtKeys.of(self).declared_scores or scales if not scales[name].higher_is
        ]
        if undirected and any(need.directed for need in self.needs):
            whose = (
                listing(undirected) if any(each.higher_is for each in scales.values()) else "the instrument"
            )
            raise ValueError(f"{whose} needs 'higher_is' (better or worse) for validity and change")
        identifiers = {
            fold(source.column_of("subject") or "subject") for source in self.data.sources.values()
        }
        if named := [column for column in self.columns if fold(column) in {"subject", *identifiers}]:
            raise ValueError(
                f"'{named[0]}' identifies patients, so no analysis can use it. Leave patients out with "
                "'data: exclude'"
            )
        return self

    @model_validator(mode="after")
    def _check_in_full(self) -> Self:
        known = ["all", *(analysis.name for analysis in ANALYSES)]
        for name in self.in_full:
            if name not in known:
                raise ValueError(f"'in_full' names '{name}', which is no analysis. {suggestion(name, known)}")
        return self

    @property
    def needs(self) -> list[Need]:
        """Those of the populations, then those of the analyses."""
        analysed = [need for analysis in ANALYSES for need in analysis.needs(self)]
        used = {need.column for need in analysed}
        selecting = [
            Need(
                column,
                # A stray code in a column that only selects changes no number.
                declared=None if column in used else Declaration(complete=True),
                selections=[Selection(f"populations: {name}", column, values)],
            )
            for name, rules in self.populations.items()
            for column, values in rules.items()
        ]
        return selecting + analysed

    @property
    def columns(self) -> list[str]:
        """Every column that is read, beside the items."""
        named = {analysis.name: [need.column for need in analysis.needs(self)] for analysis in ANALYSES}
        named["populations"] = [column for rules in self.populations.values() for column in rules]
        return list(dict.fromkeys(column for name in (*READ_FIRST, *named) for column in named[name]))

    @property
    def numeric_columns(self) -> list[str]:
        return list(dict.fromkeys(need.column for need in self.needs if need.numeric))
