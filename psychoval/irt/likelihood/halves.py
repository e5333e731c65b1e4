"""A domain's distinct patterns, each as a head (the answers to its first items) and a tail (the rest)."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csc_array

from psychoval.irt.likelihood.patterns import Patterns, examples
from psychoval.results import Bools, Floats, Ints

MOST_HELD = 24_000  # heads and tails whose likelihoods are in memory at once
PAIRS_A_HALF = 50  # about as many pairs of a head and a tail take the time of one more head or tail

Chunks = list[tuple[Floats, list["Halves"]]]
_known: WeakKeyDictionary[Patterns, dict[bytes, Chunks]] = WeakKeyDictionary()


@dataclass(frozen=True, eq=False)
class Halves:
    """A kind is a distinct pattern of the domain's items."""

    kinds: Patterns
    kind: Ints  # by row
    head: Ints  # by kind
    tail: Ints  # by kind
    head_count: int
    patterns: Patterns  # the heads and then the tails, each with no answer to the other's items

    @classmethod
    def of(cls, patterns: Patterns, items: Bools) -> "Halves":
        """Cut where the work is least. If halves are as varied as wholes, the head has no item."""
        domain = patterns.on(items)
        answers = domain.categories.T + 1
        heads = _prefixes(answers)
        kind, example = heads[-1], examples(heads[-1])
        heads, tails = heads[:, example], _prefixes(answers[::-1, example])[::-1]
        head_counts, tail_counts = heads.max(axis=1) + 1, tails.max(axis=1) + 1
        cut = (head_counts + tail_counts + head_counts * tail_counts / PAIRS_A_HALF).argmin()
        kinds = domain.taken(example, np.ones(len(example)))
        rows = np.r_[examples(heads[cut]), examples(tails[cut])]
        own = (np.arange(len(rows)) < head_counts[cut])[:, None] == (np.arange(len(answers)) < cut)
        halves = kinds.taken(rows, np.ones(len(rows))).masked(own)
        return cls(kinds, kind, heads[cut], tails[cut], int(head_counts[cut]), halves)

    @classmethod
    def in_chunks(cls, patterns: Patterns, domains: Sequence[Bools]) -> Chunks:
        """For as few runs of rows as memory allows: their counts, and each domain's halves."""
        known = _known.setdefault(patterns, {})
        if (key := np.array(domains).tobytes()) not in known:
            halves = [cls.of(patterns, items) for items in domains]
            known[key] = [(patterns.counts, halves)]
            held = sum(len(own.patterns.counts) for own in halves)
            if held > MOST_HELD and len(patterns.counts) > 2000:
                parts = patterns.divided(min(held // MOST_HELD + 1, len(patterns.counts) // 1000))
                known[key] = [chunk for part in parts for chunk in cls.in_chunks(part, domains)]
        return known[key]

    @cached_property
    def cells(self) -> Ints:
        """Each kind's place in the flattened table of heads by tails."""
        return self.head * (len(self.patterns.counts) - self.head_count) + self.tail

    def by_kind(self, weights: Floats, values: Floats) -> Floats:
        """The weighted sums of the rows that are of each kind."""
        shape = len(self.head), len(self.kind)
        return csc_array((weights, self.kind, np.arange(len(self.kind) + 1)), shape) @ values


def _prefixes(answers: Ints) -> Ints:
    """(items + 1, rows): the number of each row's distinct pattern on no item, the first, the first two..."""
    numbers = np.zeros((len(answers) + 1, answers.shape[1]), dtype=int)
    for item, own in enumerate(answers):
        joined = numbers[item] * (own.max() + 1) + own
        numbers[item + 1] = (np.bincount(joined) > 0).cumsum()[joined] - 1
    return numbers
