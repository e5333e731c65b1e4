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
from benchmarks.simulated import domains_of, study

SIZES = [  # patients, items, categories, factors, share missing, structure
    (50, 4, 3, 1, 0, "unidimensional"),
    (10_000, 40, 5, 1, 0, "unidimensional"),
    (100_000, 40, 5, 1, 0, "unidimensional"),
    (1_000_000, 40, 5, 1, 0, "unidimensional"),
    (2000, 200, 2, 1, 0, "unidimensional"),
    (2000, 100, 5, 1, 0.4, "unidimensional"),
    (5000, 20, 11, 1, 0.1, "unidimensional"),
    (5000, 30, 5, 6, 0.1, "bifactor"),
    (5000, 18, 4, 3, 0.1, "correlated"),
    (1000, 20, 4, 4, 0, "exploratory"),
    (1000, 24, 4, 6, 0, "exploratory"),
]


def measure(patients: int, items: int, categories: int, factors: int, missing: float, structure: str) -> dict:
    answers = study(patients, items, categories, factors, missing, seed=11)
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

    exploratory = structure == "exploratory"
    fit = timed(
        "fit",
        lambda: pv.fit_efa(answers, n_factors=factors) if exploratory else pv.fit_irt(answers, **options),
    )
    row |= {
        "converged": fit.converged,
        "fit_peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    }
    for function in (pv.global_fit, pv.local_dependence, pv.item_fit, pv.omega):
        timed(function.__name__, lambda function=function: function(fit))
    timed("score", lambda: pv.score(fit, answers))
    if not exploratory and patients <= 100_000:
        timed("detect_dif", lambda: pv.detect_dif(answers, np.arange(patients) % 2, **options))
    print(row, flush=True)
    return row


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        save("irt_scaling", pd.DataFrame(pool.map(measure, *zip(*SIZES, strict=True))))
