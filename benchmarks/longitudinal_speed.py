"""Total-score models beside lme4 and R mmrm in one run, and their growth with the number of patients."""

import pandas as pd

import psychoval as pv
from benchmarks.harness import SHARED, run_r, save, seconds
from benchmarks.link_paper import BANK, LINK, VISITS
from psychoval.longitudinal.observations import MODELS

TRIAL = SHARED / "data" / "motor_trial.csv"
FORMULA = "score ~ years + years:active"
PEERS = """
suppressMessages({library(lme4); library(mmrm); library(jsonlite)})
d <- read.csv("%s"); d$visit <- factor(d$years); d$id <- factor(d$subject)
best <- function(work, times) min(replicate(times, system.time(work())[["elapsed"]]))
linear <- function() lmer(score ~ years + years:active + (years || subject), d, REML = FALSE)
repeated <- function(...) mmrm(score ~ active * visit + us(visit | id), d, ...)
last <- function(fit) df_1d(fit, as.numeric(names(coef(fit)) %%in%% c("active", "active:visit3.5")))
adjusted <- function() repeated(method = "Kenward-Roger", vcov = "Kenward-Roger-Linear")
cat(toJSON(list(
  lme4 = best(function() vcov(linear()), 10), lme4_ofv = deviance(linear()),
  satterthwaite = best(function() last(repeated()), 3), mmrm_ofv = -2 * as.numeric(logLik(repeated())),
  "kenward-roger" = best(function() last(adjusted()), 1)), auto_unbox = TRUE, digits = NA))
"""


def mixed(model: str, trial: pd.DataFrame, link=LINK):
    return pv.fit_total_score(FORMULA, trial, "subject", "~ years", model, link)


def mmrm(df: str, trial: pd.DataFrame):
    fit = pv.fit_mmrm("score ~ active * years", trial, "subject", "years", df=df)
    fit.difference("active")
    return fit


def beside_peers() -> pd.DataFrame:
    """Each fit gets a new link, so the time includes making its tables."""
    trial, peers, rows = pd.read_csv(TRIAL), run_r(PEERS % TRIAL), []
    for model in MODELS[:-2]:
        own, fit = seconds(lambda model=model: mixed(model, trial, pv.build_link(BANK)))
        gap = fit.ofv - peers["lme4_ofv"] if model == "S-CV" else None
        rows.append((model, own, "lme4", peers["lme4"], 2 if model == "S-CV" else 0.2, gap))
    for df, target in (("satterthwaite", 5), ("kenward-roger", 20)):
        own, fit = seconds(lambda df=df: mmrm(df, trial))
        rows.append((f"MMRM, {df}", own, "R mmrm", peers[df], target, fit.ofv - peers["mmrm_ofv"]))
    table = pd.DataFrame(
        rows, columns=["model", "seconds", "peer", "peer_seconds", "target", "ofv_less_peer"]
    )
    return table.assign(times_faster=table["peer_seconds"] / table["seconds"])


def growth() -> pd.DataFrame:
    times = {}
    for patients in (1000, 10_000):
        design = pv.Design(
            visits=VISITS,
            n=patients // 2,
            arms={"placebo": {}, "active": {"slowing": 0.3}},
            baseline={"mean": 0.654, "variance": 0.5},
            slope={"mean": 0.449, "variance": 0.025},
            dropout={"rate": 0.15},
        )
        trial = pv.simulate_trial(BANK, design, seed=1).rename(columns={"time": "years"})
        trial["active"] = (trial["arm"] == "active").astype(int)
        work = {model: lambda model=model, trial=trial: mixed(model, trial) for model in MODELS[:-1]}
        work["MMRM"] = lambda trial=trial: mmrm("kenward-roger", trial)
        times[f"seconds_{patients}"] = {model: seconds(task)[0] for model, task in work.items()}
    table = pd.DataFrame(times).rename_axis("model").reset_index()
    return table.assign(ratio=table["seconds_10000"] / table["seconds_1000"])


if __name__ == "__main__":
    save("longitudinal_speed", beside_peers())
    save("longitudinal_growth", growth())
