"""The five-methods study on the published motor bank. It resumes, so it can be run in parts.

python -m benchmarks.five_methods FOLDER [REPLICATES]
"""

import sys

import pandas as pd

import psychoval as pv
from benchmarks.harness import ROOT, SHARED, save
from psychoval.progress import show_progress

PLAN = ROOT / "reports" / "plans" / "five_methods.yaml"
BANK = SHARED / "data" / "updrs_motor_bank.csv"


def cost(fits: pd.DataFrame) -> pd.DataFrame:
    """By kind of trial and model: the CPU seconds of a fit with its test, and the failures."""
    fits = pd.concat([fits, fits.assign(model="all")]).assign(failed=lambda frame: frame["failure"] != "")
    groups = fits.groupby(["trial", "model"], sort=False)
    return groups.agg(
        fits=("failed", "size"), failed=("failed", "sum"), seconds=("seconds", "mean")
    ).reset_index()


def main(folder: str, replicates: str | None = None) -> None:
    with show_progress():
        study = pv.simulate(PLAN, BANK, folder, replicates=int(replicates) if replicates else None)
    save("five_methods_scenarios", study.scenarios)
    save("five_methods_performance", study.performance)
    save("five_methods_parameters", study.parameters.dropna(subset="true"))
    save("five_methods_overview", study.overview)
    save("five_methods_cost", cost(study.fits))


if __name__ == "__main__":
    main(*sys.argv[1:])
