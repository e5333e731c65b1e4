"""Bifactor integration, two dimensions at a time. Slopes have two columns: general and specific.

A domain has far fewer distinct patterns than the whole scale, so its factor is integrated once for each.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from psychoval.irt.likelihood.grid import NodeTable, exponentiate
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
from psychoval.results import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Cluster:
    """The items of one specific factor, or (factor 0, with a single node) those that have none."""

    factor: int
    items: Bools
    rule: Rule


class _Planes:
    """For some rows, a cluster's distinct patterns and their posteriors on its two factors."""

    def __init__(self, table: NodeTable, positions: Ints, general_nodes: int) -> None:
        self.table, self.first = table, positions.min()
        self.kind = positions - self.first
        self.runs = list(runs(self.kind.max() + 1, len(table.points)))
        self.planes, margins, peaks = [], [], []
        for run in self.runs:
            plane = table.log_joint(self._shifted(run)).reshape(
                -1, len(table.points) // general_nodes, general_nodes
            )
            peaks.append(exponentiate(plane))
            margins.append(plane.sum(axis=1))
            self.planes.append(plane)
        self.margins = np.vstack(margins)
        self.log_margins = np.vstack(peaks) + np.log(self.margins)

    def _shifted(self, run: slice) -> slice:
        return slice(run.start + self.first, run.stop + self.first)

    def _by_kind(self, weights: Floats) -> Floats:
        cells = self.kind[:, None] * weights.shape[1] + np.arange(weights.shape[1])
        sums = np.bincount(cells.ravel(), weights.ravel(), self.margins.size)
        return np.asarray(sums, dtype=float).reshape(self.margins.shape)

    def add(self, weights: Floats) -> Floats:
        """Add the rows' weighted posteriors (rows, general nodes) to the table, which uses up the planes.

        Returns each row's weighted sums of the specific factor and its square.
        """
        shares = self._by_kind(weights) / self.margins
        specific = self.table.points[:: weights.shape[1], 1]
        given = np.concatenate([np.array([specific, specific**2]) @ plane for plane in self.planes])
        for run, plane in zip(self.runs, self.planes, strict=True):
            plane *= shares[run, None, :]
            joint = plane.reshape(len(plane), -1)
            self.table.add(self._shifted(run), joint, joint @ self.table.points)
        return np.einsum("nmg,ng->nm", (given / self.margins[:, None])[self.kind], weights)

    def scores(self, weights: Floats) -> tuple[Floats, Floats]:
        """Given the general factor: the score's summed variance, and its mean by pattern and node."""
        table, shares = self.table, self._by_kind(weights)
        theta, passing = (
            np.ascontiguousarray(
                values.reshape(*self.planes[0].shape[1:], -1).swapaxes(0, 1), dtype=np.float32
            )
            for values in (table.points, table.passing)
        )
        width = table.slopes.size + passing.shape[-1]
        variance, means = np.zeros((width, width)), np.zeros((*shares.shape, width), dtype=np.float32)
        for run, plane in zip(self.runs, self.planes, strict=True):
            kinds, nodes = np.nonzero(shares[run])
            for batch in runs(len(kinds), width * theta.shape[1] // 3):
                kind, node = kinds[batch], nodes[batch]
                scores = node_scores(
                    table.patterns, kind + run.start + self.first, theta[node], passing[node]
                )
                part, means[kind + run.start, node] = spread(
                    scores, plane[kind, :, node], shares[run][kind, node]
                )
                variance += part
        return variance, means


@dataclass(frozen=True, eq=False)
class BifactorGrid:
    general: Rule
    clusters: list[Cluster]

    def integrate(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, detail: Detail | None
    ) -> Integral:
        general = self.general.points[:, 0]
        chunk = max(24_000 // len(self.clusters), 1000)  # rows whose planes are held at once
        tables, positions = [], []
        parameters: list[Ints] = []
        for cluster in self.clusters:
            distinct, position = patterns.distinct_on(cluster.items, chunk)
            own = cluster.items[patterns.boundaries.item]
            tables.append(NodeTable(distinct, slopes[cluster.items], intercepts[own], self._plane(cluster)))
            positions.append(position)
            parameters.append(np.flatnonzero(np.concatenate([cluster.items, cluster.items, own])))
        moments = np.zeros((len(patterns.counts), 2, self.clusters[-1].factor + 1))
        value, missing = 0.0, np.zeros(())
        for start in range(0, len(patterns.counts), chunk):
            rows = slice(start, start + chunk)
            counts = patterns.counts[rows]
            parts = [
                _Planes(table, own[rows], len(general)) for table, own in zip(tables, positions, strict=True)
            ]
            posterior = np.log(self.general.weights) + sum(part.log_margins[part.kind] for part in parts)
            peak = exponentiate(posterior)
            total = posterior.sum(axis=1)
            value += float(counts @ (peak + np.log(total)))
            if detail:
                missing = missing + _score_variance(parts, posterior, counts, detail.cutoff)
            posterior *= (counts / total)[:, None]
            moments[rows, :, 0] = posterior @ np.column_stack([general, general**2])
            for cluster, part in zip(self.clusters, parts, strict=True):
                moments[rows, :, cluster.factor] += part.add(posterior)
        moments /= patterns.counts[:, None, None]
        return Integral(value, *_assemble(tables, parameters, missing if detail else None), moments)

    def _plane(self, cluster: Cluster) -> Rule:
        general, specific = self.general.points[:, 0], cluster.rule.points[:, 0]
        points = np.column_stack([np.tile(general, len(specific)), specific.repeat(len(general))])
        return Rule(points, cluster.rule.weights.repeat(len(general)))


def _score_variance(parts: list[_Planes], posterior: Floats, counts: Floats, cutoff: float) -> Floats:
    """The variance given the general factor, cluster by cluster, plus that of the conditional means."""
    likely = posterior * (posterior > cutoff)
    shares = likely * (counts / likely.sum(axis=1))[:, None]
    within, means = zip(*(part.scores(shares) for part in parts), strict=True)
    total = block_diag(*within)
    nodes, weights, sizes = likely_nodes(likely, cutoff)
    for batch, size in similar_rows(sizes, len(total)):
        scores = [
            own[part.kind[batch, None], nodes[batch, :size]] for part, own in zip(parts, means, strict=True)
        ]
        total += spread(np.concatenate(scores, axis=2), weights[batch, :size], counts[batch])[0]
    return total


def _assemble(
    tables: list[NodeTable], positions: list[Ints], missing: Floats | None
) -> tuple[Floats, Floats | None]:
    order = np.concatenate(positions).argsort()
    gradient = np.empty(len(order))
    information = None if missing is None else -missing[np.ix_(order, order)]
    for table, own in zip(tables, positions, strict=True):
        gradient[own], complete = table.derivatives(information is not None)
        if information is not None:
            information[np.ix_(own, own)] += complete
    return gradient, information
