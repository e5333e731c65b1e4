"""CPU time and peak memory of each IRT function, with each size in a process of its own.

OPENBLAS_NUM_THREADS=1 python -m benchmarks.irt_scaling
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd

import psychoval as pv
from benchmarks.harness import save
from tests.simulated import domains_of, study, study_and_slopes

SIZES = [  # patients, items, categories, factors, share missing, structure, with DIF
    (50, 4, 3, 1, 0, "unidimensional", True),
    (10_000, 40, 5, 1, 0, "unidimensional", True),
    (100_000, 40, 5, 1, 0, "unidimensional", True),
    (1_000_000, 40, 5, 1, 0, "unidimensional", False),
    (2000, 200, 2, 1, 0, "unidimensional", True),
    (2000, 200, 11, 1, 0.2, "unidimensional", False),
    (2000, 100, 5, 1, 0.4, "unidimensional", True),
    (5000, 20, 11, 1, 0.1, "unidimensional", True),
    (5000, 30, 5, 6, 0.1, "bifactor", True),
    (50_000, 30, 5, 6, 0.1, "bifactor", False),
    (5000, 18, 4, 3, 0.1, "correlated", True),
    (50_000, 18, 4, 3, 0.1, "correlated", False),
    (1000, 20, 4, 4, 0, "exploratory", False),
    (1000, 24, 4, 6, 0, "exploratory", False),
    (10_000, 24, 4, 6, 0, "exploratory", False),
    (1500, 120, 5, 6, 0, "correlated", False),
]


def measure(
    patients: int, items: int, categories: int, factors: int, missing: float, structure: str, dif: bool
) -> dict:
    answers, slopes = study_and_slopes(patients, items, categories, factors, missing, seed=11)
    options = {"structure": structure, "domains": domains_of(answers, factors)}
    row = {"patients": patients, "items": items, "categories": categories, "factors": factors}
    row |= {"missing": missing, "structure": structure}
    pv.fit_irt(study(100, 4, 2))  # imports are not the work

    def timed(name, work):
        start = time.process_time()
        try:
            result = work()
        except pv.NotEvaluableError:
            return None
        row[name] = time.process_time() - start
        return result

    def with_errors():
        fit = pv.fit_irt(answers, **options)
        assert fit.bse.notna().any()
        return fit

    exploratory = structure == "exploratory"
    fit = timed("fit", (lambda: pv.fit_efa(answers, n_factors=factors)) if exploratory else with_errors)
    row |= {"converged": fit.converged, "fit_peak_mb": _peak_mb(), "slope_error": _slope_error(fit, slopes)}
    for function in (pv.global_fit, pv.local_dependence, pv.item_fit, pv.omega):
        timed(function.__name__, lambda function=function: function(fit))
    timed("score", lambda: pv.score(fit, answers))
    if dif:
        timed("detect_dif", lambda: pv.detect_dif(answers, np.arange(patients) % 2, **options))
    row["peak_mb"] = _peak_mb()
    print(row, flush=True)
    return row


def _peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _slope_error(fit, true: np.ndarray) -> float:
    """The root mean square error of each item's slope along its own direction, which no rotation changes."""
    found = np.linalg.norm(fit.bank.slopes @ fit.bank.correlation_root, axis=1)
    return float(np.sqrt(np.mean((found - true) ** 2)))


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        save("irt_scaling", pd.DataFrame(pool.map(measure, *zip(*SIZES, strict=True))))
