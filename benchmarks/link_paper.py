"""The link paper's simulations: differences in OFV, and the recovery of baseline and slope."""

import argparse

import numpy as np
import pandas as pd

import psychoval as pv
from benchmarks.harness import SHARED, save
from psychoval.numerics.parallel import run_replicates

VISITS = [0, 0.25, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 3.5]
TRUTH = {"Intercept": 0.654, "time": 0.449}
RECOVERED = ("I-CV", "I-BI", "exact", "MI-CV", "MI-BI")
PAPER = {"I-CV": -667, "I-BI": -263}  # with progression; the differences that the paper's text gives
VARYING = {"residual_sd": "lognormal"}
BANK = pv.read_bank(SHARED / "data" / "updrs_motor_bank.csv")
LINK = pv.build_link(BANK)


def simulate(progression: bool, rng: np.random.Generator) -> pd.DataFrame:
    slope = {"mean": TRUTH["time"], "variance": 0.025} if progression else {}
    design = pv.Design(
        visits=VISITS, n=1000, baseline={"mean": TRUTH["Intercept"], "variance": 0.5}, slope=slope
    )
    return pv.simulate_trial(BANK, design, rng)


def fit(trial: pd.DataFrame, progression: bool, model: str, varying: bool = False, sd: str = "standard"):
    random = (
        {"Intercept": "normal"} | ({"time": "normal"} if progression else {}) | (VARYING if varying else {})
    )
    formula = "score ~ time" if progression else "score ~ 1"
    return pv.fit_total_score(formula, trial, "subject", random, model, LINK, sd=sd)


def ofv_differences(progression: bool) -> list[dict]:
    """On one data set, each against the standard model of its kind."""
    trial, rows = simulate(progression, np.random.default_rng(1)), []
    for kind in ("CV", "BI"):
        variants = [("S", False, "standard"), ("S", True, "standard"), ("MI", False, "standard")]
        variants += [("SDI", False, "standard"), ("I", False, "standard"), ("I", False, "scaled")]
        variants += [("I", True, "standard"), ("I", True, "scaled"), ("I", True, "added")]
        fits = [fit(trial, progression, f"{name}-{kind}", varying, sd) for name, varying, sd in variants]
        if kind == "BI":
            variants.append(("exact", False, "standard"))
            fits.append(fit(trial, progression, "exact"))
        for (name, varying, sd), own in zip(variants, fits, strict=True):
            plain = progression and not varying and sd == "standard" and name == "I"
            rows.append(
                {
                    "progression": progression,
                    "model": own.model,
                    "sd": sd,
                    "sd_varies": varying,
                    "converged": own.converged,
                    "parameters": own.n_params,
                    "delta_ofv": own.ofv - fits[0].ofv,
                    "paper": PAPER[own.model] if plain else np.nan,
                }
            )
    return rows


def recover(key: tuple[int, int], rng: np.random.Generator) -> list[dict]:
    progression = bool(key[0])
    trial, rows = simulate(progression, rng), []
    for model in RECOVERED:
        own = fit(trial, progression, model)
        for name, row in own.summary().filter(TRUTH, axis=0).iterrows():
            covered = row["ci_low"] <= TRUTH[name] <= row["ci_high"]
            error = 100 * (row["estimate"] / TRUTH[name] - 1)
            keys = {"progression": progression, "parameter": name, "model": model}
            rows.append(keys | {"error": error, "covered": covered, "failed": not own.converged})
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--jobs", type=int, default=1)
    arguments = parser.parse_args()
    save("link_paper_ofv", pd.DataFrame(ofv_differences(False) + ofv_differences(True)))
    keys = [(progression, k) for progression in (0, 1) for k in range(arguments.replicates)]
    done = sorted(run_replicates(recover, keys, 2, arguments.jobs), key=lambda entry: entry[0])
    fits = pd.DataFrame([row for _, rows in done for row in rows])
    summary = fits.groupby(["progression", "parameter", "model"], sort=False).agg(
        data_sets=("error", "size"),
        failed=("failed", "sum"),
        bias_percent=("error", "mean"),
        bias_se=("error", "sem"),
        coverage=("covered", "mean"),
    )
    save("link_paper_recovery", summary.reset_index())
