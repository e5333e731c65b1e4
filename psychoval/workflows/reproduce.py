"""Run an output folder's job again, and list what differs."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd

from psychoval.data.plans.base import paths_relative_to
from psychoval.data.privacy import FEWEST_PATIENTS
from psychoval.data.study.source import MAIN
from psychoval.errors import DataError, PlanError, PsychovalError, listing, suggestion
from psychoval.results import Result
from psychoval.runs.differences import NOT_GIVEN, Difference, file_content, file_differences
from psychoval.runs.output import PLAN_COPY, RECORD, RESULTS, read_record
from psychoval.runs.record import current_versions, file_hash
from psychoval.runs.stored import Stored, upgraded
from psychoval.whole_files import scratch_folder

CRITERIA = "tables/criteria.csv"
# These only sum up the criteria, and so change when there are more of those.
FROM_CRITERIA = ("tables/criteria_by_scale.csv", "tables/criteria_overview.csv", "tables/properties.csv")
COMMANDS = ("validate", "link", "model", "simulate", "qualify")


@dataclass(frozen=True, repr=False, eq=False)
class Reproduction(Result):
    """How a second run compares with an output folder.

    Attributes
    ----------
    differences
        Each changed input or result: its file, its place, what was recorded and what it is now.
    files_compared
        The number of files of results.
    notes
        What differs without changing a result.
    added
        The file and place of what this release gives, and the run did not.
    withheld
        The file and place of what the run gave, and this release keeps private.
    superseded
        The files in which this release gives some results differently by design. A note names the cause.
    """

    differences: pd.DataFrame
    files_compared: int
    notes: tuple[str, ...]
    added: pd.DataFrame
    withheld: pd.DataFrame
    superseded: pd.DataFrame

    @property
    def reproduced(self) -> bool:
        return self.differences.empty

    def heading(self) -> str:
        if self.reproduced and len(self.superseded):
            return (
                f"Reproduced, but for what differs by design in {len(self.superseded)} of the "
                f"{self.files_compared} files of results. The inputs are unchanged."
            )
        if self.reproduced:
            return (
                f"Reproduced: the inputs are unchanged, and all {self.files_compared} files of results agree."
            )
        return f"Not reproduced. Differences: {len(self.differences):,}."

    def summary(self) -> pd.DataFrame:
        return self.differences


def reproduce(folder: str | Path, data: str | Path | Mapping[str, str | Path] | None = None) -> Reproduction:
    """Run an output folder's job again, and compare the results. The folder is left as it is.

    Parameters
    ----------
    folder
        The output folder of an earlier run, of this release or an earlier one.
    data
        Where inputs are that have moved: the first file, or files by name.

    Returns
    -------
    Reproduction
        Whether it is reproduced, and each difference.

    Examples
    --------
    >>> import psychoval as pv
    >>> from pathlib import Path
    >>> _ = Path("answers.csv").write_text("a,b\\n" + "0,0\\n1,0\\n1,1\\n" * 10)
    >>> _ = Path("plan.yaml").write_text("instrument: {items: [a, b], categories: 0-1}\\nirt: false")
    >>> pv.reproduce(pv.validate("plan.yaml", "answers.csv", "report").folder).reproduced
    True
    """
    folder = Path(folder)
    record = _rerunnable_record(folder)
    moved = dict(data) if isinstance(data, Mapping) else {MAIN: data} if data else {}
    for name in moved.keys() - record["inputs"].keys():
        raise PlanError(f"The run had no input named '{name}'. {suggestion(name, record['inputs'])}")
    inputs = {
        name: _input(name, stored, folder, moved.get(name)) for name, stored in record["inputs"].items()
    }
    hashes = [(path, f"input '{name}'", record["inputs"][name]["sha256"]) for name, path in inputs.items()]
    plan, home = None, folder
    if stored := record["plan"]:
        plan, original = folder / PLAN_COPY, _locate(stored, folder)
        if not plan.is_file():
            raise PlanError(f"{plan}, the copy of the plan, is gone.")
        home = original.parent if original else folder
        hashes += [(path, "plan", stored["sha256"]) for path in {plan.resolve(), original} if path]
    differences: list[tuple[str, str, Any, Any]] = [
        (str(path), f"{role} changed (SHA-256)", then[:12], now[:12])
        for path, role, then in hashes
        if (now := file_hash(path)) != then
    ]
    notes = [
        f"The run used {name} {record['versions'][name]}; this is {now}."
        for name, now in current_versions().items()
        if record["versions"].get(name, now) != now
    ]
    compared = sorted(filter(_holds_results, record["files"]))
    excused: dict[str, list[tuple[str, str]]] = {"added": [], "withheld": [], "superseded": []}
    with scratch_folder() as scratch, paths_relative_to(home):
        again = scratch / "again"
        try:
            job = import_module(f"psychoval.workflows.{record['command']}.job")
            job.rerun(plan, inputs, record["options"], again)
        except PsychovalError as error:
            differences.append((RECORD, "the run now stops", "", str(error)))
        else:
            carried = {path for path in (plan, *inputs.values()) if path}
            same_inputs = not differences
            as_recorded = cache(partial(_as_recorded, folder, record=record))
            apart = getattr(job, "superseded_apart", _whole) if _has_version_1(folder) else _whole
            for name, found in _changed_results(folder, again, compared, carried, apart):
                # From the same inputs, only a later release can add to an unedited file or withhold from it.
                if found.kind != "changed" and same_inputs and as_recorded(name):
                    excused[found.kind].append((name, found.place))
                else:
                    differences.append((name, found.place, found.then, found.now))
            if differences and _has_version_1(folder) and hasattr(job, "changes_since_version_1"):
                notes += job.changes_since_version_1(plan)
    added, withheld, superseded = (pd.DataFrame(rows, columns=["file", "place"]) for rows in excused.values())
    if len(added):
        notes.append(
            f"This release gives more results than the run did, in {listing(added['file'].unique())}."
        )
    if len(withheld):
        notes.append(
            "This release withholds, for patients' privacy, results that the run gave in "
            f"{listing(withheld['file'].unique())}. Run the plan again before you share the folder."
        )
    if len(superseded):
        notes.append(f"Some results differ by design, in {listing(superseded['file'])}. {job.SUPERSEDED}")
    for name, then in record["files"].items():
        shown = name != PLAN_COPY and not _holds_results(name) and (folder / name).is_file()
        if shown and (now := file_hash(folder / name)) != then:
            if name.endswith((".docx", ".rtf")):  # a word processor rewrites these to add page numbers
                notes.append(f"{name} was saved again after the run, so its numbers are not vouched for.")
            else:
                differences.append((name, "edited after the run (SHA-256)", then[:12], now[:12]))
    table = pd.DataFrame(differences, columns=["file", "place", "recorded", "now"], dtype=object)
    return Reproduction(table, len(compared), tuple(notes), added, withheld, superseded)


def read_results(path: str | Path) -> Stored:
    """Read the `results.json` of any release, in the present form.

    Parameters
    ----------
    path
        An output folder, or its `results.json`.

    Returns
    -------
    dict
        The results as plain data, with the keys that the manual's page on output gives. What the run's
        release did not store is absent.

    Examples
    --------
    >>> import psychoval as pv
    >>> plan = {"instrument": {"items": ["a", "b"], "categories": "0-1"}, "irt": False}
    >>> import pandas as pd, tempfile
    >>> answers = pd.DataFrame({"a": [0, 1, 1] * 10, "b": [0, 0, 1] * 10})
    >>> with tempfile.TemporaryDirectory() as out:
    ...     pv.read_results(pv.validate(plan, answers, out).folder)["version"]
    2
    """
    path = Path(path) / RESULTS if Path(path).is_dir() else Path(path)
    try:
        stored = json.loads(path.read_bytes())
        job = import_module(f"psychoval.workflows.{COMMANDS[COMMANDS.index(stored['command'])]}.job")
        return upgraded(stored, getattr(job, "from_version_1", dict), path)
    except PsychovalError:
        raise
    except (OSError, ValueError, LookupError, TypeError):
        raise DataError(f"{path} can't be read as the results of a run of psychoval.") from None


def _has_version_1(folder: Path) -> bool:
    try:
        return bool(file_content(folder / RESULTS)["version"] == 1)
    except (OSError, ValueError, LookupError, TypeError):  # the damage is listed among the differences
        return False


def _as_recorded(folder: Path, name: str, record: Mapping[str, Any]) -> bool:
    path = folder / name
    return (file_hash(path) if path.is_file() else None) == record["files"].get(name)


def _rerunnable_record(folder: Path) -> dict[str, Any]:
    record = read_record(folder)
    if record is None:
        raise PlanError(f"{folder} has no readable {RECORD}, so it is not an output folder of psychoval.")
    if record.get("shells"):
        raise PlanError(f"{folder} holds table shells, which have no numbers to reproduce.")
    if record["command"] not in COMMANDS or {"plan", "inputs", "options", "files"} - record.keys():
        raise PlanError(f"{folder / RECORD} is damaged: it is not the record of a run.")
    if "plan" in record["inputs"]:
        raise PlanError(
            "The plan of this run was passed in memory. Only a run from a plan file can be repeated."
        )
    return record


def _locate(stored: Mapping[str, Any], folder: Path) -> Path | None:
    """Where the file stood; if it is gone, a file of its name in the folder."""
    places = [*stored["paths"], *(Path(path).name for path in stored["paths"])]
    return next((path.resolve() for place in places if (path := folder / place).is_file()), None)


def _input(name: str, stored: Mapping[str, Any], folder: Path, moved: str | Path | None) -> Path:
    path = Path(moved).resolve() if moved else _locate(stored, folder)
    if path is None or not path.is_file():
        place = moved or (stored["paths"][-1] if stored["paths"] else None)
        problem = f"is not at {place}" if place else "was passed in memory"
        raise PlanError(f"The input '{name}' {problem}. Say where it is with --data {name}=FILE.")
    return path


def _holds_results(name: str) -> bool:
    """Reports and figures only show what the other files hold."""
    return name != PLAN_COPY and not name.startswith(("report.", "figures/"))


def _whole(file: str, content: Any) -> tuple[Any, Any]:
    return content, None


def _changed_results(
    folder: Path,
    again: Path,
    names: list[str],
    inputs: set[Path],
    apart: Callable[[str, Any], tuple[Any, Any]],
) -> Iterator[tuple[str, Difference]]:
    rewritten = set(filter(_holds_results, json.loads((again / RECORD).read_bytes())["files"]))
    fewest = file_content(again / RESULTS).get("fewest_patients", FEWEST_PATIENTS)
    grown = False
    for name in sorted({*names, *rewritten}, key=lambda name: (name != CRITERIA, name)):
        then, now = folder / name, again / name
        if then.is_file() and name in rewritten:
            read = read_results if name == RESULTS else file_content
            for found in file_differences(then, now, fewest, read, partial(apart, name)):
                grown |= name == CRITERIA and found.kind == "added" and found.place.startswith("[")
                summing_up = name in FROM_CRITERIA or found.place.startswith("conclusions[")
                yield name, found._replace(kind="added") if grown and summing_up else found
        elif name not in names:
            yield name, Difference("the file", NOT_GIVEN, "present", "added")
        elif then.resolve() not in inputs:
            states = ("present" if path.is_file() else "absent" for path in (then, now))
            yield name, Difference("the file", next(states), next(states))
