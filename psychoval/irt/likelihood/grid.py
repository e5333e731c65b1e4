"""Integration on nodes that all patterns share, so that the posterior is one matrix product."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from psychoval.irt.likelihood.information import (
    Detail,
    Integral,
    alike_spread,
    complete_information,
    likely_nodes,
    node_scores,
    similar_rows,
    slope_and_intercept_gradient,
    spread,
)
from psychoval.irt.likelihood.patterns import Patterns
from psychoval.numerics.quadrature import Rule
from psychoval.results import Floats, Ints

EVERY = slice(None)
FEW_ALIKE = 100  # so few rows gain nothing by sharing their curves


def exponentiate(logs: Floats, axis: int = 1) -> Floats:
    """In place, the exponential relative to the peak along an axis. Returns the peaks."""
    if logs.ndim == 2 and axis:  # on short rows, finding the peak's place is faster than finding its value
        peak = logs[np.arange(len(logs)), logs.argmax(axis=1), None]
    else:
        peak = logs.max(axis=axis, keepdims=True)
    logs -= peak
    logs.clip(-50 if logs.dtype == float else -25, 0, out=logs)  # subnormal numbers would slow later products
    np.exp(logs, out=logs)
    return peak.squeeze(axis)


class NodeTable:
    """Item curves at shared nodes, and running sums of the posterior over the patterns."""

    def __init__(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, rule: Rule, single: bool = False
    ) -> None:
        self.patterns = patterns
        self.precision: np.dtype[np.floating] = np.dtype(np.float32 if single else np.float64)
        self.slopes, self.points = slopes.astype(self.precision), rule.points.astype(self.precision)
        logits = rule.points @ slopes[patterns.boundaries.item].T + intercepts
        normalisers, self.passing = patterns.boundaries.curves(logits)
        # A boundary that is active in every pattern needs no column of its own.
        self.varying = patterns.varying
        shared = np.log(rule.weights) - normalisers @ ~self.varying
        self.table = np.concatenate(
            [shared[:, None], -normalisers.compress(self.varying, axis=1), rule.points],
            axis=1,
            dtype=self.precision,
        )
        self.columns = len(patterns.design)
        self.sums = np.zeros((len(rule.points), self.columns))
        self.tallied = np.zeros(slopes.T.shape)

    def factors_of(self, rows: slice) -> tuple[Floats, Floats]:
        """The columns that the table multiplies, one for each of the rows; and the rows' tallies."""
        tally = self.patterns.tally[rows].astype(self.precision)
        columns = np.empty((self.table.shape[1], len(tally)), self.precision)
        columns[: self.columns] = self.patterns.design[:, rows]
        np.matmul(self.slopes.T, tally.T, out=columns[self.columns :])
        return columns, tally

    def add(self, columns: Floats, tally: Floats, weighted: Floats, nodes: Ints | slice = EVERY) -> None:
        """`weighted` is (nodes, rows): each row's posterior times its count."""
        self.sums[nodes] += weighted @ columns[: self.columns].T
        self.tallied += self.points[nodes].T @ weighted @ tally

    def derivatives(self, with_information: bool) -> tuple[Floats, Floats | None]:
        """The gradient and the complete information."""
        exposure = self.sums.take(self.varying.cumsum() * self.varying, axis=1)
        design = np.ones((len(self.points), self.points.shape[1] + 1))
        design[:, :-1] = self.points
        boundaries = self.patterns.boundaries
        gradient = slope_and_intercept_gradient(
            boundaries, self.tallied, design.T @ (exposure * self.passing)
        )
        if not with_information:
            return gradient, None
        return gradient, complete_information(boundaries, design, self.passing, exposure)


@dataclass(frozen=True, eq=False)
class Grid:
    """Neighbouring patterns have similar scores, so each run of them needs only some of the nodes."""

    rule: Rule
    windows: list[tuple[slice, Ints | slice]]  # rows, and their nodes

    @classmethod
    def pruned(
        cls, rule: Rule, depth: float, patterns: Patterns, slopes: Floats, intercepts: Floats
    ) -> "Grid":
        """A run keeps the nodes at which any of its log-posteriors is within `depth` of its peak."""
        width = len(patterns.design)
        blocks = list(patterns.blocks(len(rule.points) * (width + 30) // 60 + 1, max(64, width // 3)))
        if len(blocks) < 3:
            return cls(rule, [(slice(0, len(patterns.counts)), EVERY)])
        table = NodeTable(patterns, slopes, intercepts, rule, single=True)

        def window(rows: slice) -> Ints:
            logs = table.table @ table.factors_of(rows)[0]
            return np.flatnonzero((logs > logs.max(axis=0) - depth).any(axis=1))

        return cls(rule, [(rows, window(rows)) for rows in blocks])

    def integrate(
        self, patterns: Patterns, slopes: Floats, intercepts: Floats, detail: Detail | None, single: bool
    ) -> Integral:
        table = NodeTable(patterns, slopes, intercepts, self.rule, single)
        value, missing = 0.0, np.zeros(())
        for rows, nodes in self.windows:
            counts, (columns, tally) = patterns.counts[rows], table.factors_of(rows)
            posterior = table.table[nodes] @ columns
            peak = exponentiate(posterior, axis=0)
            total = posterior.sum(axis=0)
            value += float(counts @ (peak + np.log(total)))
            if detail:
                for variance in _score_variances(table, rows, nodes, posterior, detail.cutoff):
                    missing = missing + variance
            posterior *= (counts / total).astype(table.precision)
            table.add(columns, tally, posterior, nodes)
        gradient, complete = table.derivatives(detail is not None)
        return Integral(value, gradient, None if complete is None else complete - missing)

    def moments(self, patterns: Patterns, slopes: Floats, intercepts: Floats, axes: Floats) -> Floats:
        table, points = NodeTable(patterns, slopes, intercepts, self.rule), self.rule.points
        powers = np.column_stack([np.ones(len(points)), points, (points @ axes.T) ** 2])
        sums = np.empty((len(patterns.counts), powers.shape[1]))
        for rows, nodes in self.windows:
            posterior = table.table[nodes] @ table.factors_of(rows)[0]
            exponentiate(posterior, axis=0)
            sums[rows] = posterior.T @ powers[nodes]
        return (sums[:, 1:] / sums[:, :1]).reshape(len(sums), 2, -1)


def _score_variances(
    table: NodeTable, rows: slice, window: Ints | slice, posterior: Floats, cutoff: float
) -> Iterator[Floats]:
    """Parts of the rows' summed posterior covariance of the score. `posterior` is (nodes, rows)."""
    patterns, theta, passing = table.patterns, table.points[window], table.passing[window]
    members, alike = np.arange(rows.start, rows.start + posterior.shape[1]), patterns.all_active[rows]
    if alike.sum() > FEW_ALIKE:
        yield alike_spread(patterns, members[alike], theta, passing, posterior.compress(alike, axis=1))
        if alike.all():
            return
        members, posterior = members[~alike], posterior[:, ~alike]
    theta, passing = theta.astype(np.float32), passing.astype(np.float32)
    nodes, weights, sizes = likely_nodes(posterior.T.copy(), cutoff)
    for batch, size in similar_rows(sizes, table.slopes.size + passing.shape[1]):
        own = nodes[batch, :size]
        scores = node_scores(patterns, members[batch], theta.take(own, axis=0), passing.take(own, axis=0))
        yield spread(scores, weights[batch, :size], patterns.counts[members[batch]])[0]
