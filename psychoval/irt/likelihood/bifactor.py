"""Bifactor integration, two dimensions at a time. Slopes have two columns: general and specific."""

from dataclasses import dataclass

import numpy as np

from psychoval.irt.likelihood.grid import NodeTable, exponentiate
from psychoval.irt.likelihood.information import Detail, Integral, likely_nodes, node_scores, spread
from psychoval.irt.likelihood.patterns import Patterns
from psychoval.numerics.quadrature import Rule
from psychoval.results import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Cluster:
    """The items of one specific factor, or (factor 0, with a single node) those that have none."""

    factor: int
    items: Bools
    patterns: Patterns
    rule: Rule


@dataclass(frozen=True, eq=False)
class BifactorGrid:
    general: Rule
    clusters: list[Cluster]

    def integrate(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, detail: Detail | None
    ) -> Integral:
        general = self.general.points[:, 0]
        own_boundaries = [cluster.items[patterns.boundaries.item] for cluster in self.clusters]
        tables = [
            NodeTable(cluster.patterns, slopes[cluster.items], intercepts[own], self._plane(cluster))
            for cluster, own in zip(self.clusters, own_boundaries, strict=True)
        ]
        moments = np.zeros((len(patterns.counts), 2, self.clusters[-1].factor + 1))
        value, missing = 0.0, np.zeros(())
        sample = patterns.thinned_counts(detail.patterns) if detail else patterns.counts
        for rows in patterns.blocks(max(len(table.points) for table in tables)):
            counts = patterns.counts[rows]
            posterior = np.tile(np.log(self.general.weights), (len(counts), 1))
            planes = [table.log_joint(rows).reshape(len(counts), -1, len(general)) for table in tables]
            margins = []
            for plane in planes:
                posterior += exponentiate(plane)
                margins.append(plane.sum(axis=1))
                posterior += np.log(margins[-1])
            peak = exponentiate(posterior)
            total = posterior.sum(axis=1)
            value += counts @ (peak + np.log(total))
            if detail and sample[rows].any():
                missing = missing + _score_variance(
                    tables, planes, posterior, rows, sample[rows], detail.cutoff
                )
            posterior /= total[:, None]
            moments[rows, :, 0] = posterior @ np.column_stack([general, general**2])
            for cluster, table, plane, margin in zip(self.clusters, tables, planes, margins, strict=True):
                plane *= (posterior * counts[:, None] / margin)[:, None, :]
                joint = plane.reshape(len(counts), -1)
                sums = joint @ np.column_stack([table.points, table.points[:, 1] ** 2])
                table.add(joint, sums[:, :2])
                moments[rows, :, cluster.factor] += sums[:, 1:] / counts[:, None]
        positions: list[Ints] = [
            np.flatnonzero(np.concatenate([cluster.items, cluster.items, own]))
            for cluster, own in zip(self.clusters, own_boundaries, strict=True)
        ]
        return Integral(value, *_assemble(tables, positions, missing if detail else None), moments)

    def _plane(self, cluster: Cluster) -> Rule:
        general, specific = np.meshgrid(self.general.points[:, 0], cluster.rule.points[:, 0])
        points = np.column_stack([general.ravel(), specific.ravel()])
        return Rule(points, cluster.rule.weights.repeat(len(self.general.points)))


def _score_variance(
    tables: list[NodeTable],
    planes: list[Floats],
    posterior: Floats,
    rows: slice,
    counts: Floats,
    cutoff: float,
) -> Floats:
    """The variance given the general factor, cluster by cluster, plus that of the conditional means."""
    chosen = np.flatnonzero(counts)
    nodes, weights, _ = likely_nodes(posterior[chosen], cutoff)
    used = weights > 0
    row, node = chosen[used.nonzero()[0]], nodes[used]
    shares = (weights * (counts[chosen] / weights.sum(axis=1))[:, None])[used]
    within, means = [], []
    for table, plane in zip(tables, planes, strict=True):
        theta, passing = (
            values.astype(np.float32).reshape(*plane.shape[1:], -1).swapaxes(0, 1)[node]
            for values in (table.points, table.passing)
        )
        scores = node_scores(table.patterns, row + rows.start, theta, passing)
        variance, mean = spread(scores, plane[row, :, node], shares)
        within.append(variance)
        means.append(mean)
    scores = np.zeros((*used.shape, sum(map(len, within))), dtype=np.float32)
    scores[used] = np.hstack(means)
    total = spread(scores, weights, counts[chosen])[0].astype(float)
    start = 0
    for variance in within:
        total[start : start + len(variance), start : start + len(variance)] += variance
        start += len(variance)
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
