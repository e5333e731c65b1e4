"""The `cfa` section of a validation plan, and the rule by which a factor model fits."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from psychoval.data.plans.base import AlsoWritten, Code, Many, PlanModel
from psychoval.errors import suggestion
from psychoval.report.numbers import number
from psychoval.workflows.validate.analyses.structure.sample import MOST_ORDINAL, SWITCHED, SamplePlan, Scale
from psychoval.workflows.validate.study_plan import Criteria, Share, StudyPlan

StructureName = Literal["unidimensional", "correlated", "second_order", "bifactor"]


class InvariancePlan(PlanModel):
    column: str
    """The column that holds the groups."""
    free: Many[str] | dict[Literal["thresholds", "loadings", "intercepts"], Many[str]] = ()
    """For partial invariance: items that may differ in every way, or such items by level."""
    reference: Code | None = None
    """The group whose factors have mean 0 and variance 1. By default the first in sorted order."""

    @property
    def freed(self) -> list[str]:
        lists = self.free.values() if isinstance(self.free, dict) else [self.free]
        return list(dict.fromkeys(item for own in lists for item in own))

    def free_among(self, items: list[str]) -> list[str] | dict[str, list[str]]:
        if isinstance(self.free, dict):
            return {level: [item for item in own if item in items] for level, own in self.free.items()}
        return [item for item in self.free if item in items]


def _by_column(given: Any) -> Any:
    return {"column": given} if isinstance(given, str) else given


class CfaPlan(SamplePlan):
    """Confirmatory factor analysis, and invariance across groups."""

    structure: Many[StructureName] = ()
    """The models to fit; the first is judged. By default they follow from the declared scales."""
    cross_loadings: dict[str, Many[str]] = {}
    """By domain, items of other domains that load on it too."""
    residuals: tuple[tuple[str, str], ...] = ()
    """Pairs of items whose residuals correlate."""
    estimator: Literal["wlsmv", "mlr"] | None = None
    """By default wlsmv, or mlr if an item has more than 11 categories."""
    missing: Literal["pairwise", "listwise"] = "pairwise"
    """Each pair of items uses all who answered both, or only complete rows are used."""
    invariance: Many[
        Annotated[InvariancePlan, BeforeValidator(_by_column), AlsoWritten({"type": "string"})]
    ] = ()
    """The columns to test invariance by."""

    def options(self, scale: Scale, structure: str) -> dict[str, Any]:
        """The arguments of a model of one scale."""
        domains = {
            name: list(
                dict.fromkeys([*own, *(i for i in self.cross_loadings.get(name, ()) if i in scale.items)])
            )
            for name, own in scale.domains.items()
            if structure != "unidimensional"
        }
        grouped = structure in ("correlated", "second_order")
        items = {item for own in domains.values() for item in own} if grouped else set(scale.items)
        continuous = any(len(scale.instrument.codes_of(item)) > MOST_ORDINAL for item in items)
        return {
            "structure": structure,
            "domains": domains,
            "residuals": [pair for pair in self.residuals if set(pair) <= items],
            "estimator": self.estimator or ("mlr" if continuous else "wlsmv"),
            "missing": self.missing,
        }


class CfaKeys(StudyPlan):
    cfa: Annotated[CfaPlan | None, SWITCHED, AlsoWritten({"type": "boolean"})] = CfaPlan()
    """Factor models of the declared scales. false leaves them out."""

    @model_validator(mode="after")
    def _check_cfa(self) -> Self:
        if (cfa := self.cfa) is None:
            return self
        lists = [*cfa.residuals, *cfa.cross_loadings.values(), *(test.freed for test in cfa.invariance)]
        cfa.check("cfa", self, (item for own in lists for item in own))
        domains = self.instrument.domains
        for name in cfa.cross_loadings.keys() - domains.keys():
            raise ValueError(
                f"'cross_loadings' names '{name}', which is no domain. {suggestion(name, domains)}"
            )
        if any(first == second for first, second in cfa.residuals):
            raise ValueError("each entry of 'cfa: residuals' is a pair of different items")
        if len(domains) < 2 and set(cfa.structure) - {"unidimensional"}:
            raise ValueError("that 'cfa: structure' needs two or more domains in the instrument")
        if len({test.column for test in cfa.invariance}) < len(cfa.invariance):
            raise ValueError("a column stands twice under 'cfa: invariance'")
        return self


class CfaLimits(Criteria):
    cfa_cfi: Share = 0.95
    """A factor model's CFI or TLI should be above this."""
    cfa_rmsea: float = Field(0.06, gt=0)
    """Its RMSEA should be below this."""
    cfa_srmr: float = Field(0.08, gt=0)
    """Its SRMR should be below this."""
    cfa_needs: Literal["any", "all"] = "any"
    """How many of those three a model must meet. COSMIN asks for any."""

    @property
    def fit_rule(self) -> str:
        word = "or" if self.cfa_needs == "any" else "and"
        return (
            f"CFI or TLI > {self.cfa_cfi:g}, {word} RMSEA < {self.cfa_rmsea:g}, {word} SRMR < "
            f"{self.cfa_srmr:g}"
        )

    def within(self, fit: Mapping[Any, Any]) -> dict[str, bool]:
        return {
            "CFI and TLI": max(fit["cfi"], fit["tli"]) > self.cfa_cfi,
            "RMSEA": fit["rmsea"] < self.cfa_rmsea,
            "SRMR": fit["srmr"] < self.cfa_srmr,
        }

    def fits(self, fit: Mapping[Any, Any]) -> tuple[bool, str]:
        """Whether a model with these indices fits and, if they disagree, which of them miss."""
        missed = [name for name, own in self.within(fit).items() if not own]
        said = f"The indices disagree; beyond the limit: {', '.join(missed)}." if 0 < len(missed) < 3 else ""
        return len(missed) < (3 if self.cfa_needs == "any" else 1), said


def indices(fit: Mapping[Any, Any]) -> str:
    return ", ".join(f"{name.upper()} {number(fit[name], 3)}" for name in ("cfi", "tli", "rmsea", "srmr"))
