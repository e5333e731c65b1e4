"""An item response model for each scale that can bear one, fitted here or published."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from psychoval.data.instrument import TOTAL
from psychoval.errors import listing
from psychoval.irt.banks.files import bank_json
from psychoval.report.document import Section
from psychoval.runs.stored import Stored
from psychoval.workflows.validate.analyses.item_models.analysis import Calibration, calibrate_on
from psychoval.workflows.validate.analyses.item_models.plan import IrtKeys
from psychoval.workflows.validate.analyses.item_models.published import published_banks
from psychoval.workflows.validate.analyses.item_models.reading import read
from psychoval.workflows.validate.analyses.item_models.scale_tables import scales_section
from psychoval.workflows.validate.analysis import ON_THE_FITTING, Analysis, Scope
from psychoval.workflows.validate.cohort import Cohort, Score
from psychoval.workflows.validate.properties import STRUCTURE
from psychoval.workflows.validate.verdicts import Criterion


@dataclass(frozen=True, eq=False)
class ScaleModels(Analysis):
    name, once, topic = "scale_models", True, "Item model"
    body = "scale_irt_models published_banks scale_information.png scale_dif_*_groups"
    bears_on = STRUCTURE

    models: Mapping[str, Calibration]  # by scale; in each, the scale is the "total"
    notes: Sequence[str] = ()
    convergence: Sequence[Mapping[str, Any]] = ()

    @classmethod
    def check(cls, everyone: Cohort) -> None:
        if (plan := IrtKeys.of(everyone.plan)).irt:
            published_banks(plan.irt, plan.instrument, plan.modelled_scales)

    @classmethod
    def run(cls, scope: Scope) -> Self | None:
        plan = IrtKeys.of(scope.plan)
        if plan.irt is None:
            return None
        banks, models = published_banks(plan.irt, plan.instrument, plan.modelled_scales), {}
        for name in plan.modelled_scales:
            if name != TOTAL or name in banks:
                alone = plan.instrument.only(name).model_copy(update={"domains": {}})
                models[name] = calibrate_on(
                    scope, plan.irt.for_items(alone.items), alone, True, banks.get(name)
                )
        labels = {name: plan.instrument.scale(name).label for name in models}
        notes = [f"{labels[name]}: {note}" for name, model in models.items() for note in model.notes]
        fits = [
            {**record, "fit": f"{labels[name]}: {record['fit']}"}
            for name, model in models.items()
            for record in model.convergence
        ]
        return cls(models, notes, fits) if models else None

    def judge(self, scope: Scope, score: Score) -> Sequence[Criterion]:
        return model.criteria if (model := self.models.get(score.unit.name)) else ()

    def evidence(self, scope: Scope, score: Score) -> Iterator[Criterion]:
        if model := self.models.get(score.unit.name):
            yield from read(model.criteria, model.analyses, model.plan.criteria, score, whole=True)

    def alerts(self, scope: Scope) -> Iterator[str]:
        if doubted := [scope.score_labels[name] for name, model in self.models.items() if model.problems]:
            yield f"{ON_THE_FITTING} the item response model can't be trusted for {listing(doubted, 15)}."

    def sources(self, scope: Scope) -> Iterator[str]:
        return (key for model in self.models.values() for key in model.sources(scope))

    def blocks(self, scope: Scope) -> list[Section]:
        return [scales_section(scope, self.models)]

    def stored(self) -> Stored:
        return {name: model.stored() for name, model in self.models.items()}

    def files(self) -> dict[str, str]:
        names = bank_files(self.models)
        return {names[name]: bank_json(model.source) for name, model in self.models.items() if model.has_bank}


def bank_files(scales: Mapping[str, Any]) -> dict[str, str]:
    """Names that any file system takes, and tells apart."""
    names: dict[str, str] = {}
    for scale in scales:
        stem = "bank" if scale == TOTAL else "bank_" + re.sub(r"[^\w-]+", "_", scale.lower()).strip("_")[:60]
        while f"{stem}.json" in names.values():
            stem += "_"
        names[scale] = f"{stem}.json"
    return names


def model_of(scope: Scope, score: Score) -> Calibration | None:
    """The item response model of just this score's items, if it has one."""
    each = scope.result(ScaleModels)
    if each and score.unit.name in each.models:
        return each.models[score.unit.name]
    return scope.result(Calibration) if score.unit.name == TOTAL else None
