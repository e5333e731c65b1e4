"""The same item response work in R mirt, R TAM and PyPI mirt, each at its default settings."""

import tempfile
import warnings
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import run_r, seconds

FITS = ("fit", "gpcm", "rasch", "efa", "bifactor", "correlated")
AFTER_A_FIT = ("c2", "item_fit", "dependence", "scores")
R_TIMER = """
suppressMessages({library(package, character.only = TRUE); library(jsonlite)})
x <- read.csv(path); group <- factor(x$group); x$group <- NULL
timed <- function(work) {
  times <- c()
  while (sum(times) < 2 && length(times) < 10)
    times <- c(times, system.time(result <- suppressWarnings(suppressMessages(work())))[["elapsed"]])
  list(seconds = min(times), result = result)
}
estimates <- function(run, cumulative) {
  found <- coef(run$result, simplify = TRUE); slope <- grepl("^a[0-9]", colnames(found$items))
  d <- t(found$items[, grepl("^d", colnames(found$items)), drop = FALSE])
  if (cumulative) d <- diff(d)
  list(seconds = run$seconds, slopes = found$items[, slope, drop = FALSE] %*% t(chol(found$cov)),
       intercepts = d[!is.na(d)])
}
tam_estimates <- function(run) {
  fit <- run$result; d <- diff(t(fit$AXsi)); used <- row(d) <= sapply(x, max, na.rm = TRUE)[col(d)]
  list(seconds = run$seconds, slopes = cbind(fit$B[, 2, 1] * sqrt(c(fit$variance))), intercepts = d[used])
}
wald2 <- function() {
  equal <- multipleGroup(x, 1, group, invariance = c(names(x), "free_means", "free_var"), verbose = FALSE)
  focal <- coef(equal, simplify = TRUE)[[2]]; start <- multipleGroup(x, 1, group, pars = "values")
  second <- start$group == levels(group)[2]
  start$value[second & start$name == "MEAN_1"] <- focal$means
  start$value[second & start$name == "COV_11"] <- focal$cov
  free <- multipleGroup(x, 1, group, pars = start, SE = TRUE, verbose = FALSE)
  DIF(free, unique(grep("^[ad]", start$name[start$est], value = TRUE)), Wald = TRUE, verbose = FALSE)
}
drop_sweep <- function() {
  equal <- multipleGroup(x, 1, group, invariance = c(names(x), "free_means", "free_var"), verbose = FALSE)
  values <- mod2values(equal)
  DIF(equal, unique(grep("^[ad]", values$name[values$est], value = TRUE)), scheme = "drop", verbose = FALSE)
}
"""


@dataclass
class Work:
    """`kind` is one of FITS or AFTER_A_FIT, or wald2 or dif. Answers count from 0."""

    name: str
    kind: str
    answers: pd.DataFrame
    factors: int = 1
    domains: dict[str, list[str]] = field(default_factory=dict)
    group: np.ndarray | None = None
    r_errors: bool = True  # R's SEs take far longer than its fit on large or multi-factor problems

    @property
    def domain_numbers(self) -> list[int]:
        owner = {item: k for k, items in enumerate(self.domains.values()) for item in items}
        return [owner[item] for item in self.answers]


def in_r(work: Work) -> dict:
    se = f"SE = {str(work.r_errors).upper()}, verbose = FALSE"
    specific = f"c({', '.join(str(k + 1) for k in work.domain_numbers)})" if work.domains else ""
    covarying = "*".join(f"F{k + 1}" for k in range(len(work.domains)))
    lines = [f"F{k + 1} = {', '.join(items)}" for k, items in enumerate(work.domains.values())]
    model = "\\n".join([*lines, f"COV = {covarying}"])
    call = {
        "fit": f"mirt(x, 1, {se})",
        "gpcm": f'mirt(x, 1, itemtype = "gpcm", {se})',
        "rasch": f'mirt(x, 1, itemtype = "Rasch", {se})',
        "efa": f"mirt(x, {work.factors}, {se})",
        "bifactor": f"bfactor(x, {specific}, {se})",
        "correlated": f'mirt(x, mirt.model("{model}", itemnames = names(x)), {se})',
        "c2": 'M2(fit, type = "C2")$M2',
        "item_fit": "itemfit(fit)$S_X2",
        "dependence": '{ld <- residuals(fit, type = "LD", verbose = FALSE); abs(ld[lower.tri(ld)])}',
        "scores": "fscores(fit, full.scores.SE = TRUE)[, 1]",
        "wald2": "wald2()",
        "dif": "drop_sweep()",
    }[work.kind]
    before = "fit <- mirt(x, 1, verbose = FALSE)" if work.kind in AFTER_A_FIT else ""
    report = "run" if work.kind in AFTER_A_FIT else "run['seconds']"
    if work.kind in FITS:
        report = f"estimates(run, {str(work.kind in ('gpcm', 'rasch')).upper()})"
    return _timed_in_r("mirt", work, before, call, report)


def in_tam(work: Work) -> dict | None:
    """One factor with binary or partial credit items: it has no graded model. Its SEs are left out."""
    if work.kind not in ("gpcm", "rasch") and (work.kind != "fit" or work.answers.max(axis=None) > 1):
        return None
    call = "tam.mml(x" if work.kind == "rasch" else 'tam.mml.2pl(x, irtmodel = "GPCM"'
    return _timed_in_r("TAM", work, "", f"{call}, verbose = FALSE)", "tam_estimates(run)")


def _timed_in_r(package: str, work: Work, before: str, call: str, report: str) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "answers.csv"
        work.answers.assign(group=0 if work.group is None else work.group).to_csv(path, index=False)
        return run_r(
            f'package <- "{package}"; path <- "{path.as_posix()}"\n{R_TIMER}\n{before}\n'
            f"run <- timed(function() {call})\n"
            f'cat("\\n", toJSON({report}, digits = 10, auto_unbox = TRUE))'
        )


def in_pypi(work: Work) -> dict | None:
    """None where it lacks the feature (Wald-2), or fails: on qol18's correlated factors, as singular."""
    import mirt
    from mirt.diagnostics import compute_ld_chi2

    if work.factors > 4:  # even its fewest nodes make a grid of 15,625
        return None
    answers = work.answers.fillna(-1).to_numpy(dtype=int)
    binary = answers.max() == 1
    family = {"model": "2PL"} if binary else {"model": "GRM", "n_categories": list(answers.max(axis=0) + 1)}
    if work.kind == "gpcm":
        family["model"] = "GPCM"
    # At its default of 21 nodes a factor, four factors take hours.
    nodes = {"n_quadpts": 9} if work.factors > 3 else {}
    warnings.simplefilter("ignore")
    if work.kind in ("fit", "gpcm", "efa"):
        time, fit = seconds(lambda: mirt.fit_mirt(answers, n_factors=work.factors, **family, **nodes))
        found = fit.model.parameters
        slopes = found["discrimination"].reshape(answers.shape[1], -1)
        locations = found[
            "steps" if work.kind == "gpcm" else "difficulty" if binary else "thresholds"
        ].reshape(len(slopes), -1)
        used = np.arange(locations.shape[1]) < answers.max(axis=0)[:, None]
        return {
            "seconds": time,
            "slopes": slopes,
            "intercepts": (-slopes.sum(axis=1)[:, None] * locations)[used],
        }
    if work.kind == "bifactor" and binary:
        time, fit = seconds(lambda: mirt.bfactor(answers, work.domain_numbers))
        found = fit.model.parameters
        specific = np.eye(len(work.domains))[work.domain_numbers] * found["specific_loadings"][:, None]
        slopes = np.column_stack([found["general_loadings"], specific])
        return {"seconds": time, "slopes": slopes, "intercepts": found["intercepts"]}
    if work.kind in AFTER_A_FIT:
        fit = mirt.fit_mirt(answers, compute_standard_errors=False, **family)
        pairs = np.triu_indices(answers.shape[1], 1)
        time, result = seconds(
            {
                "c2": lambda: mirt.compute_m2(fit, answers)["M2"],
                "item_fit": lambda: mirt.itemfit(fit, answers, statistics=["S_X2"])["S_X2"],
                "dependence": lambda: compute_ld_chi2(fit, answers)[0][pairs],
                "scores": lambda: mirt.fscores(fit, answers).theta,
            }[work.kind]
        )
        return {"seconds": time, "result": result}
    if work.kind == "dif":
        return {"seconds": seconds(lambda: mirt.dif(answers, work.group, model=family["model"]))[0]}
    return None
