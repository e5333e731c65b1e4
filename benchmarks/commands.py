"""Every command as a user waits for it, start-up included, beside release 0.1.0 on that release's plans.

python -m benchmarks.commands [NAME ...]

Both versions are compiled first, as pip does on installing. They take turns, and each keeps its best time.
"""

import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pandas as pd

from benchmarks.harness import ROOT, SHARED, save

RELEASE, REPEATS = "55e82c7", 3
# The words in capitals are places: see `run`. KEPT holds each version's own demo and fitted models.
COMMANDS = {
    "help": "--help",
    "demo": "demo --out OUT",
    "validate: knee": "validate PLANS/nhs_knee.yaml --data DATA/nhs_knee.csv.gz --out OUT",
    "validate: bfi": "validate PLANS/bfi.yaml --data DATA/bfi.csv --out OUT",
    "validate: PROMIS Anxiety": "validate PLANS/promis_anxiety.yaml --data DATA/promis_anxiety.csv --out OUT",
    "demo, in four formats": "demo --out OUT --format html,docx,rtf,pdf",
    "init": "init DATA/nhs_knee.csv.gz",
    "score": "score KEPT/demo/bank.json KEPT/demo/trial.csv --out OUT.csv",
    "link": "link DATA/updrs_motor_bank.csv --out OUT",
    "model": "model PLANS/hamd_models.yaml --data DATA/hamd.csv --out OUT",
    "simulate": "simulate KEPT/trials.yaml --bank DATA/updrs_motor_bank.csv --out OUT",
    "export": "export KEPT/model --model S-CV --out OUT",
    "reproduce": "reproduce KEPT/demo",
    "qualify": "qualify --out OUT",
}
NEW = {"export"}
TRIALS = """
replicates: 100
design:
  visits: [0, 0.5, 1, 1.5, 2]
  arms: {placebo: {}, active: {slowing: 0.4}}
  baseline: {mean: 0.5, variance: 0.5}
  slope: {mean: 0.45, variance: 0.025}
  dropout: {rate: 0.15}
models: [MMRM, I-BI, exact]
"""


def run(source: Path, work: Path, command: str, out: Path) -> float:
    """Wall seconds."""
    places = {
        "PLANS": work / "release" / "reports" / "plans",
        "DATA": SHARED / "data",
        "KEPT": work / f"kept-{source.name}",
        "OUT": out,
    }
    words = command.split()
    for word, place in places.items():
        words = [each.replace(word, str(place)) for each in words]
    start = time.perf_counter()
    done = subprocess.run(
        [sys.executable, "-c", "from psychoval.cli.main import main; main()", *words],
        cwd=source,
        env=os.environ | {"PYTHONPATH": str(source)},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise RuntimeError(f"{command}: {done.stdout}{done.stderr}")
    return time.perf_counter() - start


def main(names: list[str]) -> None:
    chosen = {name: words for name, words in COMMANDS.items() if not names or any(n in name for n in names)}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        subprocess.run(["git", "archive", "-o", work / "release.tar", RELEASE], cwd=ROOT, check=True)
        shutil.unpack_archive(work / "release.tar", work / "release")
        shutil.copytree(ROOT / "psychoval", work / "now" / "psychoval")
        for source in (work / "release", work / "now"):
            compileall.compile_dir(source / "psychoval", quiet=1)
            (kept := work / f"kept-{source.name}").mkdir()
            (kept / "trials.yaml").write_text(TRIALS)
            for name in ("demo", "model"):
                if any(f"KEPT/{name}" in command for command in chosen.values()):
                    run(source, work, COMMANDS[name], kept / name)
        rows = [
            {"command": name, "version": version}
            | {"seconds": run(work / version, work, command, work / f"out-{number}-{repeat}-{version}")}
            for number, (name, command) in enumerate(chosen.items())
            for repeat in range(REPEATS)
            for version in (["now"] if name in NEW else ["release", "now"])
        ]
    table = pd.DataFrame(rows).pivot_table("seconds", "command", "version", "min", sort=False)
    table = table.assign(times_faster=table["release"] / table["now"]).round(2).reset_index()
    if names:
        print(table.to_string(index=False))
    else:
        save("commands", table)


if __name__ == "__main__":
    main(sys.argv[1:])
