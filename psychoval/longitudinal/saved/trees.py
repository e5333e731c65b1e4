"""Arithmetic as data. A saved fit holds its course so, and simulation and export both read it from there.

A tree is a number, a leaf such as ("column", "age"), or an operation with its arguments.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin

from psychoval.longitudinal.drug_effects import DrugEffect
from psychoval.longitudinal.expressions import COMPARISONS, RULES
from psychoval.results import Floats, Ints

Tree = Any
LEAVES = {"parameter": 1, "column": 1, "level": 2}  # with how many names each takes
OPERATIONS: dict[str, Any] = {name: rule[0] for name, rule in RULES.items() if name != "neg"} | COMPARISONS
MEAN_EXPOSURE = "mean_exposure"  # of its argument, from time 0 to the row's time
DEEPEST = 150


def checked(tree: Any, depth: int = 0) -> Tree:
    """From JSON's lists. Raises ValueError for anything that is not a tree."""
    if isinstance(tree, int | float) and np.isfinite(tree):
        return float(tree)
    if not (isinstance(tree, list | tuple) and tree and isinstance(tree[0], str)) or depth > DEEPEST:
        raise ValueError("each part is a number, or a list that starts with an operation")
    head, *rest = tree
    if LEAVES.get(head) == len(rest) and all(isinstance(name, str) for name in rest):
        return (head, *rest)
    wanted = OPERATIONS[head].nin if head in OPERATIONS else {MEAN_EXPOSURE: 1}.get(head)
    if len(rest) != wanted and not (head in ("+", "*") and rest):
        raise ValueError(f"there is no operation '{head}' with {len(rest)} arguments")
    return (head, *(checked(part, depth + 1) for part in rest))


def nodes(tree: Tree) -> Iterator[Tree]:
    """All that are not numbers."""
    if isinstance(tree, tuple):
        yield tree
        for part in () if tree[0] in LEAVES else tree[1:]:
            yield from nodes(part)


def names_in(tree: Tree, *kinds: str) -> list[str]:
    return list(dict.fromkeys(node[1] for node in nodes(tree) if node[0] in kinds))


def categorical_numbers(tree: Tree) -> set[str]:
    """The numeric columns that are only tested for equality, or for several values: they hold codes."""
    tests = {node for node in nodes(tree) if node[0] in ("==", "!=")}
    tested = [name for node in tests for name in names_in(node, "column")]
    amounts = names_in(rewritten(tree, lambda node: 0.0 if node in tests else node), "column")
    return {name for name in tested if tested.count(name) > 1 or name not in amounts}


def rewritten(tree: Tree, rule: Callable[[Tree], Tree]) -> Tree:
    """With the rule applied to each node, from the leaves up."""
    if not isinstance(tree, tuple):
        return tree
    return rule(tree if tree[0] in LEAVES else (tree[0], *(rewritten(part, rule) for part in tree[1:])))


def product(*factors: Tree) -> Tree:
    kept = [factor for factor in factors if factor != 1.0] or [1.0]
    return kept[0] if len(kept) == 1 else ("*", *kept)


@dataclass(frozen=True, eq=False)
class Rows:
    """In the order of patient and time."""

    frame: pd.DataFrame
    patient: Ints
    times: Floats

    def values(self, tree: Tree, parameters: Any = None) -> Floats:
        """`parameters` maps each name to one number, or one for each row."""

        def value(node: Tree) -> Any:
            match node:
                case ("parameter", name):
                    return parameters[name]
                case ("column", name):
                    return self.frame[name].to_numpy(dtype=float)
                case ("level", name, level):
                    return (self.frame[name] == level).to_numpy(dtype=float)
                case (head, exposure) if head == MEAN_EXPOSURE:
                    doses = pd.DataFrame({"dose": self.values(exposure)})
                    return DrugEffect("", "dose").mean_exposure(doses, self.times, self.patient)[0]
                case (head, only) if OPERATIONS[head].nin == 1:
                    return OPERATIONS[head](value(only))
                case (head, *parts):
                    return np.asarray(reduce(OPERATIONS[head], map(value, parts)), dtype=float)
            return node

        with np.errstate(all="ignore"):
            return np.asarray(value(tree) + np.zeros(len(self.frame)))


class Symbol(NDArrayOperatorsMixin):
    """Stands in for an array, and notes the arithmetic that is done to it. Other use raises TypeError."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options.keys() - {"out"}:
            return NotImplemented
        if ufunc in _REWRITTEN:
            return _REWRITTEN[ufunc](*(Symbol(tree_of(part)) for part in inputs))
        head = next((head for head, known in OPERATIONS.items() if known is ufunc), None)
        return Symbol((head, *map(tree_of, inputs))) if head else NotImplemented

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function not in _REWRITTEN or options:
            return NotImplemented
        return _REWRITTEN[function](*(Symbol(tree_of(part)) for part in arguments))

    def __bool__(self) -> bool:
        raise TypeError("an array has no single truth value")


class FactorSymbol:
    """Stands in for a column of text, which can only be compared with a level."""

    __hash__ = None  # type: ignore[assignment]

    def __init__(self, name: str) -> None:
        self.name = name

    def __eq__(self, level: object) -> Any:
        return Symbol(("level", self.name, str(level)))

    def __ne__(self, level: object) -> Any:
        return 1 - (self == level)


def tree_of(value: Any) -> Tree:
    return value.tree if isinstance(value, Symbol) else float(value)


_REWRITTEN: dict[Any, Callable[..., Any]] = {
    np.negative: lambda x: -1 * x,
    np.positive: lambda x: x,
    np.square: lambda x: x**2,
    np.expm1: lambda x: np.exp(x) - 1,
    np.log1p: lambda x: np.log(1 + x),
    np.tanh: lambda x: 1 - 2 / (np.exp(2 * x) + 1),
    np.bitwise_and: lambda first, second: first * second,
    np.bitwise_or: np.maximum,
    np.invert: lambda x: 1 - x,
    np.where: lambda test, then, otherwise: test * then + (1 - test) * otherwise,
    np.clip: lambda x, low, high: np.minimum(np.maximum(x, low), high),
}
