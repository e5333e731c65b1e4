"""The cost of a fit in the five-methods study against lme4, and two workers against one."""

import time

import pandas as pd

import psychoval as pv
from benchmarks.five_methods import BANK, PLAN
from benchmarks.harness import SHARED, run_r, save

REPLICATES = 3
LME4 = f"""
suppressMessages(library(lme4))
trial <- read.csv("{(SHARED / "data" / "motor_trial.csv").as_posix()}")
fit <- function() vcov(lmer(score ~ years + years:active + (years || subject), trial, REML = FALSE))
cat(min(replicate(5, system.time(fit())[["elapsed"]])))
"""


def main() -> None:
    lme4, rows = run_r(LME4), []
    for jobs in (1, 2):
        start = time.perf_counter()
        fits = pv.simulate(PLAN, BANK, replicates=REPLICATES, jobs=jobs).fits
        planned = fits.loc[fits["trial"] == "planned", "seconds"]
        rows.append({"workers": jobs, "wall_s": time.perf_counter() - start, "mean_fit_s": planned.mean()})
    table = pd.DataFrame(rows)
    save(
        "simulation_speed",
        table.assign(
            speedup=table["wall_s"][0] / table["wall_s"], lme4_s=lme4, times_lme4=table["mean_fit_s"] / lme4
        ),
    )


if __name__ == "__main__":
    main()
