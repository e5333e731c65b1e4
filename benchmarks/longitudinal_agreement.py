"""Small random trials with gaps, fitted here and by lme4 and R mmrm."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import psychoval as pv
from benchmarks.harness import run_r, save
from benchmarks.link_paper import BANK

TRIALS = 42
STRUCTURES = ("us", "ar1", "ar1h", "cs", "csh", "toep", "toeph")
PEERS = """
suppressMessages({library(lme4); library(mmrm); library(jsonlite)})
one <- function(d) {
  d$visit <- factor(d$time); d$id <- factor(d$subject)
  mixed <- suppressWarnings(suppressMessages(lmer(score ~ time + time:active + (time | id), d, REML = FALSE)))
  formula <- as.formula(sprintf("score ~ active * visit + %%s(visit | id)", d$structure[1]))
  fit <- mmrm(formula, d, method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
  last <- df_1d(fit, as.numeric(names(coef(fit)) %%in%% c("active", "active:visit2")))
  data.frame(mixed_ofv = deviance(mixed), mmrm_ofv = -2 * as.numeric(logLik(fit)), se = last$se, df = last$df)
}
all <- read.csv("%s")
cat(toJSON(do.call(rbind, unname(lapply(split(all, all$trial), one))), digits = NA))
"""


def random_trial(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    design = pv.Design(
        visits=np.linspace(0, 2, rng.choice([3, 5, 9])).tolist(),
        n=int(rng.choice([20, 50])),
        arms={"placebo": {}, "active": {"slowing": 0.3}},
        slope={"mean": 0.4, "variance": float(rng.choice([0, 0.02, 0.1]))},
        dropout={"rate": 0.2},
    )
    trial = pv.simulate_trial(BANK, design, rng).sample(frac=0.9, random_state=seed)
    extra = {"active": (trial["arm"] == "active") * 1, "structure": STRUCTURES[seed % 7], "trial": seed}
    return trial[["subject", "time", "score"]].assign(**extra)


def own_results(trial: pd.DataFrame) -> dict:
    mixed = pv.fit_total_score("score ~ time + time:active", trial, "subject", "~ time", correlated=True)
    structure = trial["structure"].iloc[0]
    fit = pv.fit_mmrm("score ~ active * time", trial, "subject", "time", structure, df="kenward-roger")
    last = fit.difference("active").iloc[0]
    return {"mixed_ofv": mixed.ofv, "mmrm_ofv": fit.ofv, "se": last["se"], "df": last["df"]} | {
        "failed": 2 - mixed.converged - fit.converged
    }


if __name__ == "__main__":
    trials = [random_trial(seed) for seed in range(TRIALS)]
    with tempfile.TemporaryDirectory() as folder:
        pd.concat(trials).to_csv(path := Path(folder, "trials.csv"), index=False)
        peers = pd.DataFrame(run_r(PEERS % path))
    own = pd.DataFrame(map(own_results, trials))
    gaps = (own - peers).assign(se=own["se"] / peers["se"] - 1, failed=own["failed"])
    save("longitudinal_agreement", gaps.agg(["min", "max"]).T.rename_axis("own_less_peer").reset_index())
