"""The threshold behind a plan's responder rates: as given, or the one that `validate` found."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from psychoval.data.levels import fold
from psychoval.data.plans.base import Direction
from psychoval.errors import PlanError, listing, suggestion
from psychoval.runs.output import RESULTS
from psychoval.workflows.model.data import ModelData, as_modelled, stated_direction
from psychoval.workflows.model.plan import ModelPlan, Responders
from psychoval.workflows.reproduce import read_results


@dataclass(frozen=True)
class Threshold:
    """An improvement in points, with the direction of the score as it is modelled."""

    points: float
    higher_is: Direction
    source: str = "as the plan gives it"
    file: Path | None = None
    caution: str = ""  # what the validation says against it


def find_threshold(plan: ModelPlan, data: ModelData, shells: bool) -> Threshold | None:
    if not (keys := plan.responders):
        return None
    direction = stated_direction(plan, data.roles.score)
    if keys.validation and not shells:
        found = _of_validation(keys, keys.validation, data)
        if direction not in (None, found.higher_is):
            raise PlanError(
                f"responders: higher is {direction} here, but {found.higher_is} in {keys.validation}."
            )
    elif direction or shells:
        found = Threshold(keys.threshold or 1, direction or "worse")
    else:
        raise PlanError("responders: say which way the score runs, with 'higher_is: better' or 'worse'.")
    return replace(found, higher_is=as_modelled(found.higher_is, plan) or found.higher_is)


def _of_validation(keys: Responders, folder: Path, data: ModelData) -> Threshold:
    """The recommended one, in its first population."""
    stored = read_results(folder)
    if stored["command"] != "validate":
        raise PlanError(f"responders: {folder} holds a run of '{stored['command']}', not of 'validate'.")
    score = _score(keys, stored["scores"], data)
    of_everyone: dict[str, Any] = next(iter(stored["analyses"].get("change", {}).values()), {})
    rows = {(row["score"], row["side"]): row for row in of_everyone.get("recommended", ())}
    chosen = rows.get((score["name"], "improvement"), {})
    if chosen.get("estimate") is None:
        raise PlanError(
            f"responders: {folder} recommends no threshold of improvement for '{score['name']}'. "
            f"{chosen.get('reason') or 'Its plan had no anchors, or it is of release 0.1.0.'} Give a number "
            "under 'threshold' instead."
        )
    source = f"the one that the validation of {score['name']} recommends ({chosen['source']})"
    file = folder / RESULTS if folder.is_dir() else folder
    return Threshold(abs(chosen["estimate"]), score["higher_is"], source, file, chosen["reason"] or "")


def _score(keys: Responders, scores: list[dict[str, Any]], data: ModelData) -> dict[str, Any]:
    """It must be on the modelled score's scale."""
    names = [score["name"] for score in scores]
    meant = [score for score in scores if fold(score["name"]) == fold(keys.score or data.roles.score)]
    if keys.score and not meant:
        raise PlanError(
            f"responders: the validation has no score '{keys.score}'. {suggestion(keys.score, names)}"
        )
    if data.score_range:
        meant = [score for score in meant or scores if tuple(score["range"] or ()) == data.score_range]
        if not meant:
            low, high = data.score_range
            raise PlanError(
                f"responders: that score of the validation doesn't run from {low} to {high}, as this does."
            )
    if len(meant := meant or scores) > 1:
        raise PlanError(
            f"responders: say under 'score' which of the validation's is modelled: {listing(names)}."
        )
    return meant[0]
