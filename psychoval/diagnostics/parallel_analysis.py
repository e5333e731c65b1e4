"""Horn's parallel analysis of a polychoric correlation matrix."""

import numpy as np
import pandas as pd

from psychoval.irt.responses import Responses
from psychoval.irt.starts import normal_scores
from psychoval.results import Floats

REPLICATES = 200


def parallel_analysis(correlations: Floats, responses: Responses, seed: int) -> pd.DataFrame:
    """By component: the eigenvalue, its 95th percentile for unrelated items, and whether it is retained.

    Between unrelated items, a polychoric correlation varies as a Pearson correlation of normal data does,
    widened by what the two items' categories and missing answers lose.
    """
    patterns, counts = responses.distinct
    n, items = int(counts.sum()), patterns.shape[1]
    answered = (patterns >= 0).astype(np.float32)
    together = (answered * counts[:, None].astype(np.float32)).T @ answered
    retained = normal_scores(responses)[2]
    widening = np.sqrt(n / np.maximum(together, 1) / np.outer(retained, retained))
    order = np.lexsort((retained, np.diag(together)))  # the same draws, however the items were ordered
    widening = widening[np.ix_(order, order)] * (1 - np.eye(items))
    rng, rank = np.random.default_rng(seed), min(items, n - 1)
    chance = []
    for _ in range(REPLICATES):
        # Bartlett's decomposition: a sample covariance matrix without the sample.
        root = np.tril(rng.normal(size=(items, rank)), -1)
        np.fill_diagonal(root, np.sqrt(rng.chisquare(n - 1 - np.arange(rank))))
        root /= np.linalg.norm(root, axis=1, keepdims=True)
        chance.append(np.linalg.eigvalsh(np.clip(root @ root.T * widening, -1, 1) + np.eye(items))[::-1])
    observed, limit = np.linalg.eigvalsh(correlations)[::-1], np.quantile(chance, 0.95, axis=0)
    columns = {"eigenvalue": observed, "share": observed / items, "chance": limit}
    table = pd.DataFrame(columns, pd.RangeIndex(1, items + 1, name="component"))
    return table.assign(retained=np.logical_and.accumulate(observed > limit))
