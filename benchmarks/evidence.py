"""The classical evidence beside R on the knee data, and whole runs without IRT as the study grows.

python -m benchmarks.evidence
"""

import resource
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import Any

import numpy as np
import pandas as pd

import psychoval as pv
from benchmarks.harness import SHARED, run_r, save, seconds
from psychoval.evidence.consistency import internal_consistency
from psychoval.evidence.correlation import spearman
from psychoval.evidence.polychoric import polychoric

KNEE = SHARED / "data" / "nhs_knee.csv.gz"
RESAMPLES = 200
# Patients, items, categories, visits and the share of answers missing.
SIZES = [
    (50, 4, 2, 2, 0.0),
    (2000, 200, 11, 2, 0.4),
    (2000, 20, 5, 20, 0.1),
    (100_000, 20, 5, 2, 0.01),
    (1_000_000, 20, 5, 2, 0.01),
]
IN_R = f"""
suppressMessages({{library(psych); library(lavaan); library(jsonlite)}})
knee <- read.csv("{KNEE.as_posix()}")
before <- knee[knee$visit == "baseline", ]; after <- knee[knee$visit == "month6", ]
items <- na.omit(before[, setdiff(grep("^oks_", names(knee), value = TRUE), "oks_total")])
both <- na.omit(data.frame(change = after$oks_total - before$oks_total, improved = after$success <= 2))
stable <- na.omit(cbind(before$oks_total, after$oks_total)[which(after$success == 3), ])
resample <- function() both[sample(nrow(both), replace = TRUE), ]
timed <- function(work) {{ took <- system.time(value <- work)[["elapsed"]]; c(took, value) }}
predictive <- function(d) {{
  b <- glm.fit(cbind(1, d$change), d$improved, family = binomial())$coefficients
  (qlogis(mean(d$improved)) - b[[1]]) / b[[2]]
}}
cat(toJSON(digits = 10, list(
  polychorics = timed(lavCor(items, ordered = TRUE)[1, 2]),
  alpha = timed(psych::alpha(items)$total$raw_alpha),
  icc = timed(ICC(stable, lmer = FALSE)$results$ICC[2]),
  spearman = timed(cor(before$oks_total, before$eq5d_index, method = "spearman", use = "complete.obs")),
  thresholds = timed({{ replicate({RESAMPLES}, predictive(resample())); predictive(both) }}))))
"""


def beside_r() -> pd.DataFrame:
    """psychoval does more in two rows: omega beside alpha, and ten thresholds where R has one."""
    knee = pd.read_csv(KNEE, index_col="id")
    before, after = (knee[knee["visit"] == visit] for visit in ("baseline", "month6"))
    items = before.filter(like="oks_").drop(columns="oks_total").dropna()
    stable = pd.concat([before["oks_total"], after["oks_total"]], axis=1)[after["success"] == 3]
    anchor = {"higher_is": "better", "anchor_higher_is": "worse", "no_change": 3, "bootstrap": RESAMPLES}
    change = after["oks_total"] - before["oks_total"]
    work = {
        "polychorics": lambda: polychoric(items).matrix.iloc[0, 1],
        "alpha": lambda: internal_consistency(items).alpha,
        "icc": lambda: pv.icc(stable).estimate,
        "spearman": lambda: spearman(before["oks_total"], before["eq5d_index"]).estimate,
        "thresholds": lambda: pv.meaningful_change(change, after["success"], **anchor).thresholds["estimate"][
            3
        ],
    }
    rows = []
    for name, (r_seconds, r_value) in run_r(IN_R).items():
        own, value = seconds(work[name])
        rows.append((name, own, r_seconds, r_seconds / own, abs(value - r_value)))
    return pd.DataFrame(rows, columns=["work", "seconds", "r_seconds", "times_faster", "difference"])


def study(
    patients: int, items: int, categories: int, visits: int, missing: float
) -> tuple[dict[str, Any], pd.DataFrame]:
    rng = np.random.default_rng(0)
    patient, visit = np.divmod(np.arange(patients * visits), visits)
    change = (visit > 0) * rng.normal(-0.3, 0.8, len(visit))
    psi = rng.normal(size=patients)[patient] + change
    data = {
        "id": patient,
        "visit": visit,
        "arm": patient % 2,
        "pain": (psi + rng.normal(size=len(psi))).round(1),
    }
    data["pgic"] = np.digitize(rng.normal(-change, 0.5), [-1.2, -0.4, 0.4, 1.2])
    names = [f"q{k}" for k in range(items)]
    for name in names:
        answers = np.digitize(
            1.5 * psi + rng.logistic(size=len(psi)), np.linspace(-3, 3, categories + 1)[1:-1]
        )
        data[name] = np.where(rng.random(len(psi)) < missing, np.nan, answers).astype(np.float32)
    plan = {
        "data": {"subject": "id", "visit": "visit"},
        "instrument": {
            "items": names,
            "categories": list(range(categories)),
            "higher_is": "worse",
            "scoring": {"min_answered": 0.5},
        },
        "anchors": {"pgic": {"higher_is": "better", "no_change": 2}},
        "comparators": {"pain": {"higher_is": "worse"}},
        "known_groups": {"pain": {"higher_is": "worse", "cut": "median"}},
        "treatment": {"column": "arm", "reference": 0},
        "irt": False,
    }
    return plan, pd.DataFrame(data)


def whole_run(size: tuple[int, int, int, int, float]) -> tuple[Any, ...]:
    plan, data = study(*size)
    validate = pv.validate
    with tempfile.TemporaryDirectory() as folder:
        took, _ = seconds(lambda: validate(plan, data, folder), most=1)
    return *size, took, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main() -> None:
    save("evidence", beside_r())
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
        rows = list(pool.map(whole_run, SIZES))
    columns = ["patients", "items", "categories", "visits", "missing", "seconds", "peak_gb"]
    save("evidence_scaling", pd.DataFrame(rows, columns=columns))


if __name__ == "__main__":
    main()
