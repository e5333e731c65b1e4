"""Response patterns, in the form that makes the likelihood a matrix product.

For both families the log-likelihood of a pattern at theta is

    tally @ slopes @ theta - active @ normalisers(theta) + terms free of theta.

A graded answer passes the boundary below it and fails the one above, so two boundaries are active.
For a partial credit answer all of the item's boundaries are.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from psychoval.results import Bools, Floats, Ints

FEW_ROWS = 500

# Once a block this large has been freed, the C library on Linux keeps smaller ones for reuse. Until then it
# returns each working array to the system, and fetching it again can take a third of an evaluation.
np.empty(30_000_000, np.int8)


@dataclass(frozen=True, eq=False)
class Boundaries:
    """The boundaries between categories of all items, in a row."""

    counts: Ints  # by item
    partial_credit: Bools  # by item

    @cached_property
    def item(self) -> Ints:
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def first(self) -> Ints:
        return self.counts.cumsum() - self.counts

    @cached_property
    def category_above(self) -> Ints:
        return np.arange(len(self.item)) - self.first[self.item] + 1

    @cached_property
    def membership(self) -> Floats:
        """(boundaries, items)."""
        return np.eye(len(self.counts), dtype=np.float32)[self.item]

    @cached_property
    def ordered(self) -> Ints:
        """The graded boundaries whose intercept must exceed the next one's."""
        return np.flatnonzero(
            (self.category_above < self.counts[self.item]) & ~self.partial_credit[self.item]
        )

    @cached_property
    def coupled(self) -> list[Ints]:
        """The boundaries (items, steps) of the partial credit items, by their number of steps."""
        sizes = np.where(self.partial_credit, self.counts, 0)
        return [self.first[sizes == size, None] + np.arange(size) for size in set(sizes.tolist()) - {0}]

    def curves(self, logits: Floats) -> tuple[Floats, Floats]:
        """From logits (..., boundaries): the normalisers, and the probability of passing each boundary."""
        if self.partial_credit.all():
            normalisers, passing = np.empty_like(logits), np.empty_like(logits)
        else:
            limit = 600 if logits.dtype == float else 80
            passing = logits.clip(-limit, limit)
            np.exp(passing, out=passing)
            normalisers = passing + 1
            passing /= normalisers
            np.log(normalisers, out=normalisers)
        for steps in self.coupled:
            # With the steps on the first axis, each running sum is over whole arrays.
            tails = logits.T[steps.T]
            for step in range(1, len(tails)):
                tails[step] += tails[step - 1]
            peak = tails.max(axis=0, initial=0)
            tails -= peak
            np.exp(tails.clip(-80, 0, out=tails), out=tails)
            for step in range(len(tails) - 1, 0, -1):
                tails[step - 1] += tails[step]
            total = tails[0] + np.exp(-peak)
            tails /= total
            passing.T[steps.T] = tails
            normalisers.T[steps.T] = (peak + np.log(total)) / len(tails)
        return normalisers, passing

    def peak_information(self, intercepts: Floats) -> Floats:
        """By item, about the most information that it has anywhere at a slope of one."""
        peak = np.where(self.counts == 1, 0.25, 0.32)
        for steps in self.coupled:
            passing = self.curves(intercepts + np.linspace(-8, 8, 33)[:, None])[1][:, steps]
            variance = passing @ (2 * np.arange(steps.shape[1]) + 1) - passing.sum(axis=-1) ** 2
            peak[self.item[steps[:, 0]]] = np.maximum(variance.max(axis=0), 0.25)
        return peak


@dataclass(frozen=True, eq=False)
class Patterns:
    boundaries: Boundaries
    counts: Floats  # (patterns,)
    categories: Ints  # (patterns, items); -1 is missing
    tally: Ints  # (patterns, items)
    active: Ints  # (patterns, boundaries)
    passes: Floats  # (boundaries,): how many answers pass it and count toward its intercept
    _parts: dict[int, list["Patterns"]] = field(default_factory=dict, init=False)
    _samples: dict[int, "Patterns"] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, categories: Ints, counts: Floats, boundaries: Boundaries) -> "Patterns":
        """From categories (patterns, items), where -1 is missing."""
        steps = boundaries.partial_credit
        tally = np.maximum(np.where(steps, categories, categories > 0), 0)
        distance = categories.take(boundaries.item, axis=1) - boundaries.category_above.astype(np.int8)
        passed = distance == 0
        active = passed | (distance == -1)
        if steps.any():
            wide = steps[boundaries.item]
            passed[:, wide] = distance[:, wide] >= 0
            active[:, wide] = distance[:, wide] >= -boundaries.category_above[wide]
        passes = np.einsum("n,nb->b", counts, passed)
        return cls(boundaries, counts, categories, tally, active.view(np.int8), passes)

    @cached_property
    def varying(self) -> Bools:
        """The boundaries that are not active in every pattern."""
        return (self.active != 1).any(axis=0)

    @cached_property
    def all_active(self) -> Bools:
        """Where every boundary is active: complete answers to binary or partial credit items."""
        return (self.active == 1).all(axis=1)

    @cached_property
    def design(self) -> Ints:
        """(columns, patterns): ones, then `active` at the varying boundaries."""
        return np.vstack([np.ones((1, len(self.active)), np.int8), self.active.T[self.varying]]).copy("C")

    def on(self, items: Bools) -> "Patterns":
        """The same rows with only these items."""
        kept = items[self.boundaries.item]
        return Patterns(
            Boundaries(self.boundaries.counts[items], self.boundaries.partial_credit[items]),
            self.counts,
            self.categories.compress(items, axis=1),
            self.tally.compress(items, axis=1),
            self.active.compress(kept, axis=1),
            self.passes[kept],
        )

    def masked(self, kept: Bools) -> "Patterns":
        """With the answers that are not kept (patterns, items) as missing. `passes` stay as they are."""
        return replace(
            self,
            categories=np.where(kept, self.categories, -1),
            tally=self.tally * kept,
            active=self.active * kept[:, self.boundaries.item],
        )

    def split(self, least: int) -> list["Patterns"]:
        """One, two, four or eight parts of at least this many patterns."""
        count = next(count for count in (8, 4, 2, 1) if count == 1 or len(self.counts) >= count * least)
        if count > 1 and count not in self._parts:
            self._parts[count] = self.divided(count)
        return self._parts.get(count, [self])

    def divided(self, count: int) -> list["Patterns"]:
        """The first part holds all the `passes`."""
        ends = np.linspace(0, len(self.counts), count + 1).astype(int)
        return [
            replace(self.taken(slice(start, end), self.counts[start:end]), passes=self.passes * (start == 0))
            for start, end in pairwise(ends)
        ]

    def blocks(self, width: int, least: int = 48) -> Iterator[slice]:
        return runs(len(self.counts), width, least)

    def thinned_counts(self, size: int) -> Floats:
        """Counts for a systematic sample of about `size` patterns that stands for all."""
        if len(self.counts) <= 2 * size:
            return self.counts
        stride = self.counts.sum() / size
        return np.diff(np.round(self.counts.cumsum() / stride), prepend=0) * stride

    def thinned(self, size: int) -> "Patterns":
        """That sample, for an approximate information matrix. It keeps the `passes` of all."""
        if size not in self._samples:
            kept = np.flatnonzero(counts := self.thinned_counts(size))
            self._samples[size] = self.taken(kept, counts[kept])
        return self._samples[size]

    def taken(self, rows: Ints | slice, counts: Floats) -> "Patterns":
        own = self.categories[rows], self.tally[rows], self.active[rows]
        return Patterns(self.boundaries, counts, *own, self.passes)


def runs(rows: int, width: int, least: int = 48) -> Iterator[slice]:
    """Runs of rows whose working arrays, `width` numbers a row, stay in the processor's cache."""
    size = max(least, 100_000 // width)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))


def collapse(categories: Ints | Bools) -> tuple[Ints, Floats, Ints]:
    """The distinct rows, how often each occurs, and which one each row is.

    Many rows go in order of their mean answer, so that neighbours have similar posteriors. Those with many
    blanks have wide ones, and come last.
    """
    rows = np.asarray(categories, dtype=np.int8)
    columns = np.ascontiguousarray(rows.T)
    base = int(columns.max(initial=0)) + 2
    key = np.zeros(len(rows), np.int64)
    if len(rows) > FEW_ROWS:
        answered = (columns >= 0).sum(axis=0, dtype=np.int16)
        mean = (columns + 1).sum(axis=0, dtype=np.int32) / (np.maximum(answered, 1) * base)
        key += (1000 * (mean + (answered < 0.7 * answered.max()))).astype(np.int64)
    # The answers are appended as digits. Before the key would overflow, its rank takes its place.
    room = 2000
    for column in np.minimum(columns.view(np.uint8), base - 1):
        if room * base >= 2**63:
            key, room = np.unique(key, return_inverse=True)[1], len(key)
        key *= base
        key += column
        room *= base
    _, inverse, counts = np.unique(key, return_inverse=True, return_counts=True)
    return rows[examples(inverse)], counts.astype(float), inverse


def examples(numbers: Ints) -> Ints:
    """A position at which each of the numbers 0, 1, 2... stands."""
    positions = np.empty(numbers.max(initial=-1) + 1, dtype=int)
    positions[numbers] = np.arange(len(numbers))
    return positions
