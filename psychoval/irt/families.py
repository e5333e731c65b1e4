"""Item families: category probabilities and their derivatives.

A family sees only the logits `slopes @ theta + intercept`, one for each boundary between categories.
Logits have the shape (..., boundaries, nodes) and probabilities (..., categories, nodes).
"""

from typing import Protocol

import numpy as np
from scipy.special import expit, softmax

from psychoval.results import Floats


class Family(Protocol):
    def probabilities(self, logits: Floats) -> Floats: ...

    def trend(self, logits: Floats) -> Floats:
        """The derivative of each category's log-probability when all logits rise together."""


class Graded:
    """Cumulative logits, which fall from one boundary to the next. With two categories, the 2PL."""

    def probabilities(self, logits: Floats) -> Floats:
        # As a product, the difference of two logistic curves keeps its precision in the tails.
        shape = (*logits.shape[:-2], logits.shape[-2] + 1, logits.shape[-1])
        result = np.ones(shape)
        result[..., 1:, :] = expit(logits)
        result[..., :-1, :] *= expit(-logits)
        result[..., 1:-1, :] *= -np.expm1(np.diff(logits[..., :1], axis=-2))
        return result

    def trend(self, logits: Floats) -> Floats:
        above = expit(logits)
        edge = np.zeros((*logits.shape[:-2], 1, logits.shape[-1]))
        return np.concatenate([edge, 1 - above], axis=-2) - np.concatenate([above, edge], axis=-2)


class PartialCredit:
    """Adjacent-category logits: the generalised partial credit model."""

    def probabilities(self, logits: Floats) -> Floats:
        edge = np.zeros((*logits.shape[:-2], 1, logits.shape[-1]))
        return softmax(np.concatenate([edge, np.cumsum(logits, axis=-2)], axis=-2), axis=-2)

    def trend(self, logits: Floats) -> Floats:
        steps = np.arange(logits.shape[-2] + 1.0)[:, None]
        return steps - (steps * self.probabilities(logits)).sum(axis=-2, keepdims=True)


FAMILIES: dict[str, Family] = {"graded": Graded(), "gpcm": PartialCredit()}
