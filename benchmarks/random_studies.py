"""Random small studies through `validate`: no traceback, no hang, and no NaN without a reason.

python -m benchmarks.random_studies [--studies 1000] [--first 0] [--jobs 2] [--write-every 20] [--no-irt]
"""

import argparse
import signal
import tempfile
import time
import traceback
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import save
from psychoval.errors import PsychovalError
from psychoval.irt.fitting.estimation import Surface
from psychoval.irt.likelihood.marginal import finest_level
from psychoval.numerics.optimiser import ascend
from psychoval.numerics.parallel import run_replicates
from psychoval.workflows.validate.job import Validated, validate
from tests.random_studies import SEED, random_study, unexplained

HANG_SECONDS = 120  # of CPU


def beaten(result: Validated) -> Iterator[str]:
    """Each fit that reads "converged" although finer nodes and a tighter tolerance raise it by over 0.05."""
    found = result.results.calibration.analyses if result.results.calibration else None
    explored = found.dimensions.solutions if found and not isinstance(found.dimensions, str) else ()
    for model in (*explored, *found.models.values()) if found else ():
        if model.sound:
            estimate = model.fit.estimate
            group = estimate.model.groups[0]
            level = min(finest_level(group.factors, group.specific is not None), 5)
            surface = Surface(estimate.model, estimate.x, level)
            tighter = ascend(surface, surface(estimate.x), estimate.covariance, 1e-8, 100)[0]
            if (gain := surface.llf(tighter) - model.fit.llf) > 0.05:
                yield f"{model.name}: {gain:.3f}"


def _hang(*_: Any) -> None:
    raise TimeoutError


def run_study(number: int, rng: np.random.Generator, write_every: int, irt: bool) -> dict[str, Any]:
    plan, data = random_study(rng)
    plan["data"]["may_be_absent"] = {"pgic": [4]}  # in a small study, nobody may be unchanged
    if not irt:
        plan |= {"irt": False, "scores": [score for score in plan["scores"] if "weighted" not in score]}
    row = {"study": number, "patients": data["id"].nunique(), "items": len(plan["instrument"]["items"])}
    start = time.process_time()
    signal.signal(signal.SIGVTALRM, _hang)
    signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
    try:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings():
            warnings.simplefilter("error", RuntimeWarning)
            result = validate(plan, data, folder if number % write_every == 0 else None)
        problems = list(unexplained(result))
        outcome, detail = ("unexplained NaN", problems[0]) if problems else ("report", "")
        if better := next(beaten(result), ""):
            outcome, detail = "beaten by a tighter refit", better
    except PsychovalError as error:
        outcome, detail = "stopped with a message", str(error)
    except TimeoutError:
        outcome, detail = "hang", ""
    except Exception as error:
        place = [
            frame for frame in traceback.extract_tb(error.__traceback__) if "psychoval" in frame.filename
        ][-1]
        outcome, detail = "traceback", f"{place.name}, line {place.lineno}: {error!r}"[:300]
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    if detail or outcome != "report":
        print(number, outcome, detail, flush=True)
    return row | {"outcome": outcome, "seconds": time.process_time() - start}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--studies", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--jobs", type=int)
    parser.add_argument("--write-every", type=int, default=20, help="write the folder, figures included")
    parser.add_argument("--no-irt", action="store_true")
    options = parser.parse_args()
    task = partial(run_study, write_every=options.write_every, irt=not options.no_irt)
    numbers = range(options.first, options.first + options.studies)
    table = pd.DataFrame(row for _, row in run_replicates(task, numbers, SEED, options.jobs))
    summary = table.groupby("outcome")["seconds"].agg(
        studies="size", median_seconds="median", most_seconds="max"
    )
    if options.studies >= 1000 and not options.no_irt:
        save("random_studies", summary.reset_index())
    else:
        print(summary.to_string())
    raise SystemExit(int(not set(table["outcome"]) <= {"report", "stopped with a message"}))


if __name__ == "__main__":
    main()
