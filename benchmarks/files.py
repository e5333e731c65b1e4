"""Reading, checking and scoring a file against pandas' bare read, and --help against importing typer."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from benchmarks.harness import save, seconds
from psychoval import Instrument
from psychoval.data.source import DataPlan
from psychoval.data.study import load_data

INSTRUMENT = Instrument(items=[f"q{k}" for k in range(40)], categories="0-4")
PLANS = {
    "a row a visit": DataPlan(subject="USUBJID", visit="VISIT"),
    "a row an item": DataPlan(layout="sdtm"),
}


def write_study(path: Path, rows: int, long: bool) -> None:
    rng, items = np.random.default_rng(rows), list(INSTRUMENT.items)
    records = rows // len(items) if long else rows
    answers = pd.DataFrame(
        rng.integers(0, 5, (records, len(items)), dtype=np.int8), columns=items, dtype="Int8"
    )
    table = answers.mask(rng.random(answers.shape, dtype=np.float32) < 0.05).assign(
        USUBJID=[f"S{k // 2:07}" for k in range(records)], VISIT=["Baseline", "Week 12"] * (records // 2)
    )
    table = table.melt(["USUBJID", "VISIT"], items, "QSTESTCD", "QSSTRESN") if long else table
    pyarrow.csv.write_csv(pa.Table.from_pandas(table, preserve_index=False), path)


def main() -> None:
    lines = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "study.csv"
        for shape, plan in PLANS.items():
            for rows in (100_000, 1_000_000):
                write_study(path, rows, long=bool(plan.layout))
                ours = seconds(partial(load_data, plan, (), INSTRUMENT, path))[0]
                bare = seconds(partial(pd.read_csv, path))[0]
                lines.append((f"{rows:,} rows, {shape}", ours, "pandas.read_csv", bare))
    scripts = ("from psychoval.cli.main import run; run(['--help'])", "import typer")
    ours, bare = (
        seconds(partial(subprocess.run, [sys.executable, "-c", script], check=True, capture_output=True))[0]
        for script in scripts
    )
    lines.append(("psychoval --help", ours, "import typer", bare))
    table = pd.DataFrame(lines, columns=["work", "seconds", "baseline", "baseline_seconds"])
    save("files", table.assign(ratio=table["seconds"] / table["baseline_seconds"]))


if __name__ == "__main__":
    main()
