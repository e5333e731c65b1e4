"""`psychoval validate`: a plan and its data, to a report."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from psychoval.data.plans.base import check_version, load_plan, parse
from psychoval.data.readers.tables import DATA_SUFFIXES
from psychoval.data.study.table import DataFiles
from psychoval.errors import PlanError
from psychoval.irt.scoring.instruments import BANK_OF, bank_files, with_banks
from psychoval.numerics.cluster import noting_workers
from psychoval.report.document import Block, Section, Table
from psychoval.report.writers.pictures import load_matplotlib
from psychoval.results import Result
from psychoval.runs.output import Destination
from psychoval.runs.record import make_record
from psychoval.workflows.validate.analyses.item_models.plan import IrtKeys
from psychoval.workflows.validate.conclusion import Conclusion, conclude
from psychoval.workflows.validate.loading import load_study, stand_in_study
from psychoval.workflows.validate.plan import ValidationPlan
from psychoval.workflows.validate.report import validation_report
from psychoval.workflows.validate.study import Validation, run_validation
from psychoval.workflows.validate.version_1 import SUPERSEDED as SUPERSEDED
from psychoval.workflows.validate.version_1 import from_version_1 as from_version_1
from psychoval.workflows.validate.version_1 import superseded_apart as superseded_apart
from psychoval.workflows.validate.wording import worded

PATIENT_SCORES = "patient_scores.csv"


@dataclass(frozen=True, repr=False, eq=False)
class Validated(Result):
    """What `validate` found.

    Attributes
    ----------
    criteria
        Each criterion and its status, for every population and score; the primary ones first.
    blocks
        The report's paragraphs, tables and figures; then those that only `in_full` prints.
    results
        The plan, the data, the scores and the item response models.
    folder
        Where the report was written, if it was.
    conclusions
        By score: its `verdict`, the `uses` that it supports, and the report's `statement`, `evidence_for`,
        `evidence_against`, `limits` and `properties`.
    """

    criteria: pd.DataFrame
    blocks: list[Block] = field(repr=False)
    results: Validation = field(repr=False)
    folder: Path | None
    conclusions: dict[str, Conclusion] = field(repr=False)

    @property
    def tables(self) -> dict[str, pd.DataFrame]:
        """The report's tables, unrounded, by name."""
        return {block.name: block.frame for block in self.blocks if isinstance(block, Table)}

    def heading(self) -> str:
        scores = self.results.scores
        what = f"{len(scores)} scores" if self._side_by_side else f"{scores[0].label} score"
        return f"Validation: {what}; {self.results.populations[0].name}"

    @property
    def _side_by_side(self) -> bool:
        return self.results.plan.scales_apart and len(self.results.scores) > 1

    def summary(self) -> pd.DataFrame:
        if self._side_by_side:
            return self.tables["criteria_by_scale"].set_index("score")
        _, primary = next(iter(self.criteria.groupby(["population", "score"], sort=False)))
        return primary.set_index("property")[["criterion", "result", "status"]]


def validate(
    plan: str | os.PathLike[str] | Mapping[str, Any] | ValidationPlan,
    data: DataFiles = None,
    out: str | os.PathLike[str] | None = None,
    formats: str | Iterable[str] = "html",
    shells: bool = False,
    *,
    patient_scores: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
    encoding: str | None = None,
) -> Validated:
    """Run a validation plan and, given `out`, write its report there.

    Parameters
    ----------
    plan
        A YAML file, or the same as a dict.
    data
        A file or a DataFrame in place of the plan's first file; or a dict of them, by name.
    out
        The output folder. Without it nothing is written.
    formats
        Of the report: any of html, docx, rtf and pdf.
    shells
        Write the empty tables, and read no data.
    patient_scores
        Also write each patient's scores, to a file of their own.
    jobs, scheduler
        Local processes, or a Dask scheduler, for the bootstrap. They change no result.
    encoding
        That of the data's text, in place of the plan's.

    Returns
    -------
    Validated
        The conclusions, the criteria, and the report's tables.

    Examples
    --------
    >>> import psychoval as pv
    >>> instrument = {"items": ["q01", "q02", "q03", "q04", "q05", "q06"], "categories": "0-1"}
    >>> plan = {"data": {"subject": "subject", "visit": "visit"}, "instrument": instrument, "irt": False}
    >>> pv.validate(plan, pv.demo_trial()).criteria["property"].iloc[0]
    'Endorsement of binary items'
    """
    destination = None if out is None else Destination(Path(out), formats, shells, command="validate")
    return run(plan, data, destination, shells, patient_scores, jobs, scheduler, encoding=encoding)


def run(
    given: Any,
    data: DataFiles,
    destination: Destination | None,
    shells: bool = False,
    patient_scores: bool = False,
    jobs: int | None = 1,
    scheduler: str | None = None,
    files: Mapping[str, Any] | None = None,
    encoding: str | None = None,
) -> Validated:
    path = Path(given) if isinstance(given, str | os.PathLike) else None
    if isinstance(given, pd.DataFrame) or (path and path.suffix.lower() in DATA_SUFFIXES):
        raise PlanError(
            f"{path or 'The table'} is data, and the plan comes first. `psychoval init DATA` drafts one."
        )
    if isinstance(given, Mapping):
        check_version(given, "The plan")
    plan = load_plan(path, ValidationPlan) if path else parse(ValidationPlan, given, "The plan")
    plan = plan.model_copy(
        update={"data": plan.data.in_encoding(encoding), "instrument": with_banks(plan.instrument)}
    )
    study = stand_in_study(plan) if shells else load_study(plan, data)
    meanwhile = load_matplotlib if destination and not shells else None
    with noting_workers() as workers:
        validation = run_validation(plan, study, jobs, scheduler, meanwhile)
    results, criteria = validation.results(), validation.criteria()
    record = make_record(
        "validate",
        plan=path,
        inputs={
            **study.inputs,
            **bank_files(plan.instrument),
            **_banks(plan),
            **({} if path else {"plan": plan.model_dump(mode="json")}),
        },
        options={"patient_scores": patient_scores} | ({"encoding": encoding} if encoding else {}),
        seeds={"plan": plan.seed},
        convergence=[fit for result in results for fit in result.convergence],
        workers=workers,
    )
    conclusions = [conclude(validation, score) for score in validation.scores]
    document = worded(validation_report(validation, criteria, conclusions, record), study.wording.questions)
    if destination:
        files = dict(files or {})
        for result in results:
            files |= result.files()
        if patient_scores:
            files[PATIENT_SCORES] = validation.patient_scores()
        stored = validation.stored(criteria) | {"conclusions": [each.stored() for each in conclusions]}
        destination.write(document, stored, record, files)
    blocks = list(_flattened([*document.sections, *document.appendices, *document.unprinted]))
    folder = destination.folder if destination else None
    return Validated(criteria, blocks, validation, folder, {each.score: each for each in conclusions})


def rerun(plan: Path | None, inputs: dict[str, Path], options: dict[str, Any], out: Path) -> None:
    assert plan is not None  # a plan passed in memory is an input that `reproduce` can't find
    validate(
        plan, {name: path for name, path in inputs.items() if not name.startswith(BANK_OF)}, out, **options
    )


def _banks(plan: ValidationPlan) -> dict[str, Path]:
    irt = IrtKeys.of(plan).irt
    return {f"{BANK_OF}irt {k}": path for k, path in enumerate(irt.bank if irt else (), 1)}


def changes_since_version_1(plan: Path) -> list[str]:
    """Why a folder of release 0.1.0 may differ by design."""
    return [
        "Since release 0.1.0, a related measure is called convergent whichever way it runs, criteria that "
        "can't apply to a score are left out, and a DIF criterion names any group that was not tested. With "
        "'structure: rasch', ordinal items are partial credit; 'model: graded' gives the earlier numbers.",
        "Since release 0.1.0, no further factor is sought for a misfit that is within chance; "
        "'irt: {criteria: asqol}' gives the earlier choice of model. A bifactor model whose slopes ran away "
        "is now fitted with a weak prior, so its numbers differ, and it may be chosen or give the omegas.",
    ]


def _flattened(blocks: Sequence[Block]) -> Iterator[Block]:
    for block in blocks:
        yield from _flattened(block.blocks) if isinstance(block, Section) else [block]
