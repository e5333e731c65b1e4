"""Bifactor integration, two dimensions at a time. Slopes have two columns: general and specific.

A domain has far fewer distinct patterns than the whole scale, and each half of it fewer again. At one node
of the general factor, a matrix product of the two halves integrates the specific factor for all patterns.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from psychoval.irt.likelihood.grid import EVERY, NodeTable, exponentiate
from psychoval.irt.likelihood.halves import Halves
from psychoval.irt.likelihood.information import (
    Detail,
    Integral,
    likely_nodes,
    node_scores,
    similar_rows,
    spread,
)
from psychoval.irt.likelihood.patterns import Patterns, runs
from psychoval.numerics.quadrature import Rule
from psychoval.results import Bools, Floats


@dataclass(frozen=True, eq=False)
class Cluster:
    """The items of one specific factor, or (factor 0, with a single node) those that have none."""

    factor: int
    items: Bools
    rule: Rule


class _Planes:
    """A cluster's likelihoods on its two factors. `heads` and `tails` are (general, specific, patterns)."""

    def __init__(self, table: NodeTable, halves: Halves, general_nodes: int) -> None:
        self.table, self.halves = table, halves
        self.columns, self.tally = table.factors_of(EVERY)
        self.planes = (table.table @ self.columns).reshape(general_nodes, -1, len(self.tally))
        peaks = exponentiate(self.planes).T.copy()
        self.heads, self.tails = np.split(self.planes, [halves.head_count], axis=2)
        self.margins = self.integrated(self.heads)
        self.log_margins = np.log(self.margins)
        self.log_margins += peaks.take(halves.head, axis=0)
        self.log_margins += peaks[halves.head_count :].take(halves.tail, axis=0)

    @cached_property
    def _general_runs(self) -> list[slice]:
        return list(runs(len(self.planes), self.heads.shape[2] * self.tails.shape[2], least=1))

    def integrated(self, heads: Floats) -> Floats:
        """(kinds, general nodes): these heads times the tails, summed over the specific nodes."""
        sums = np.empty((len(heads), len(self.halves.cells)), heads.dtype)
        for run in self._general_runs:
            products = heads[run].mT @ self.tails[run]
            products.reshape(len(products), -1).take(self.halves.cells, axis=1, out=sums[run], mode="clip")
        return sums.T.copy()

    def add(self, shares: Floats) -> None:
        """Add the kinds' weighted posteriors (kinds, general nodes) to the table. It uses up the planes."""
        ratios = (shares / self.margins).T.copy()
        size = self._general_runs[0].stop
        paired = np.zeros((size, self.heads.shape[2], self.tails.shape[2]), ratios.dtype)
        cells = (np.arange(size)[:, None] * paired[0].size + self.halves.cells).ravel()
        for run in self._general_runs:
            paired.reshape(-1)[cells[: ratios[run].size]] = ratios[run].ravel()
            own, heads, tails = paired[: run.stop - run.start], self.heads[run], self.tails[run]
            of_heads = tails @ own.mT
            tails *= heads @ own
            heads *= of_heads
        self.table.add(self.columns, self.tally, self.planes.reshape(-1, len(self.tally)))

    def scores(self, shares: Floats) -> tuple[Floats, Floats]:
        """Given the general factor: the score's summed variance, and its mean by kind and node."""
        table, halves = self.table, self.halves
        theta, passing = (
            values.reshape(*self.planes.shape[:2], -1).astype(np.float32)
            for values in (table.points, table.passing)
        )
        heads, tails = self.heads.mT.copy(), self.tails.mT.copy()
        width = table.slopes.size + passing.shape[-1]
        variance, means = np.zeros((width, width)), np.zeros((*shares.shape, width), dtype=np.float32)
        kinds, nodes = np.nonzero(shares)
        for batch in runs(len(kinds), width * theta.shape[1] // 3):
            kind, node = kinds[batch], nodes[batch]
            scores = node_scores(halves.kinds, kind, theta[node], passing[node])
            plane = heads[node, halves.head[kind]] * tails[node, halves.tail[kind]]
            part, means[kind, node] = spread(scores, plane, shares[kind, node])
            variance += part
        return variance, means


@dataclass(frozen=True, eq=False)
class BifactorGrid:
    general: Rule
    clusters: list[Cluster]

    def integrate(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, detail: Detail | None, single: bool
    ) -> Integral:
        items = [cluster.items for cluster in self.clusters]
        positions = [np.flatnonzero(np.r_[own, own, own[patterns.boundaries.item]]) for own in items]
        order = np.concatenate(positions).argsort()
        value, gradient = 0.0, np.zeros(len(order))
        information = np.zeros((len(order), len(order))) if detail else None
        for counts, parts, posterior in self._posteriors(patterns, slopes, intercepts, single):
            peak = exponentiate(posterior)
            total = posterior @ np.ones(posterior.shape[1], posterior.dtype)
            value += float(counts @ (peak + np.log(total)))
            if detail and information is not None:
                information -= _score_variance(parts, posterior, counts, detail.cutoff)[np.ix_(order, order)]
            weights = (counts / total).astype(total.dtype)
            for part, own in zip(parts, positions, strict=True):
                part.add(part.halves.by_kind(weights, posterior))
                own_gradient, complete = part.table.derivatives(detail is not None)
                gradient[own] += own_gradient
                if information is not None and complete is not None:
                    information[np.ix_(own, own)] += complete
        return Integral(value, gradient, information)

    def moments(self, patterns: Patterns, slopes: Floats, intercepts: Floats, axes: Floats) -> Floats:
        """The factors are independent, so the axes are their own."""
        found = []
        for _, parts, posterior in self._posteriors(patterns, slopes, intercepts, False):
            exponentiate(posterior)
            posterior /= posterior.sum(axis=1, keepdims=True)
            found.append(moments := np.zeros((len(posterior), 2, self.clusters[-1].factor + 1)))
            moments[..., 0] = posterior @ self.general.points ** [1, 2]
            for cluster, part in zip(self.clusters, parts, strict=True):
                for power in (1, 2):
                    given = part.integrated(part.heads * cluster.rule.points**power) / part.margins
                    moments[:, power - 1, cluster.factor] += np.vecdot(given[part.halves.kind], posterior)
        return np.vstack(found)

    def _posteriors(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, single: bool
    ) -> Iterator[tuple[Floats, list[_Planes], Floats]]:
        """By chunk of rows: its counts, each cluster's planes, and log-posteriors of the general factor."""
        general = self.general.points[:, 0]
        for counts, by_cluster in Halves.in_chunks(patterns, [cluster.items for cluster in self.clusters]):
            parts = []
            for cluster, halves in zip(self.clusters, by_cluster, strict=True):
                points = np.column_stack(
                    [
                        general.repeat(len(cluster.rule.points)),
                        np.tile(cluster.rule.points[:, 0], len(general)),
                    ]
                )
                # Each half takes the root of the specific factor's weights.
                plane = Rule(points, np.tile(np.sqrt(cluster.rule.weights), len(general)))
                own = slopes[cluster.items], intercepts[cluster.items[patterns.boundaries.item]]
                parts.append(_Planes(NodeTable(halves.patterns, *own, plane, single), halves, len(general)))
            first, *others = parts
            prior = np.log(self.general.weights).astype(first.table.precision)
            posterior = (first.log_margins + prior).take(first.halves.kind, axis=0)
            for part in others:
                posterior += part.log_margins.take(part.halves.kind, axis=0)
            yield counts, parts, posterior


def _score_variance(parts: list[_Planes], posterior: Floats, counts: Floats, cutoff: float) -> Floats:
    """The variance given the general factor, cluster by cluster, plus that of the conditional means."""
    likely = posterior * (posterior > cutoff)
    shares = counts / likely.sum(axis=1)
    within, means = zip(*(part.scores(part.halves.by_kind(shares, likely)) for part in parts), strict=True)
    total = block_diag(*within)
    nodes, weights, sizes = likely_nodes(likely, cutoff)
    for batch, size in similar_rows(sizes, len(total)):
        scores = [
            own[part.halves.kind[batch, None], nodes[batch, :size]]
            for part, own in zip(parts, means, strict=True)
        ]
        total += spread(np.concatenate(scores, axis=2), weights[batch, :size], counts[batch])[0]
    return total
