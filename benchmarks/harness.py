"""What the benchmarks share: a timer, a way to run R, and where results go."""

import json
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

T = TypeVar("T")
ROOT = Path(__file__).resolve().parents[1]
RESULTS = ROOT / "benchmarks" / "results"
SHARED = ROOT.parent / "shared"


def seconds(work: Callable[[], T], budget: float = 2.0, most: int = 20) -> tuple[float, T]:
    """The best wall time of as many runs as fit in the budget, and the last result."""
    times: list[float] = []
    while not times or (sum(times) < budget and len(times) < most):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def run_r(script: str) -> Any:
    """Run an R script whose last line of output is JSON."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "script.R"
        path.write_text(script)
        done = subprocess.run(["Rscript", path], capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    return json.loads(done.stdout.strip().splitlines()[-1])


def save(name: str, table: pd.DataFrame) -> None:
    """Print a table and keep it as results/NAME.csv."""
    table.to_csv(RESULTS / f"{name}.csv", index=False, float_format="%.8g")
    print(table.to_string(index=False))
