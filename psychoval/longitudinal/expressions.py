"""Arithmetic as data. Python's parser reads the text, only what is listed here passes, and nothing is run."""

import ast
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any

import numpy as np

from psychoval.results import Floats

QUOTED = re.compile(r"`([^`]*)`")
DEEPEST = 100
_ARITHMETIC = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**"}
_COMPARISONS = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
COMPARISONS = {
    "==": np.equal,
    "!=": np.not_equal,
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}


@dataclass(frozen=True)
class Number:
    value: float


@dataclass(frozen=True)
class Name:
    """A parameter or a column."""

    name: str


@dataclass(frozen=True)
class Text:
    """A level, on the right of a comparison."""

    value: str


@dataclass(frozen=True)
class Call:
    """An operator or a function. A comparison gives 1 or 0, and "neg" is the minus sign."""

    function: str
    arguments: tuple["Node", ...]


Node = Number | Name | Text | Call


def call(function: str, *arguments: Node) -> Call:
    return Call(function, arguments)


def summed(terms: Sequence[Node]) -> Node:
    return reduce(partial(call, "+"), terms)


def parse(text: str, functions: Collection[str]) -> Node:
    """Raises ValueError at anything but names, numbers, arithmetic, comparisons and those functions."""
    quoted = QUOTED.findall(text)
    # A backtick inside quotes would be read differently here and by formulaic.
    if re.search(r"[\\#]", text) or (quoted and re.search("['\"].*`|`[^`]*['\"].*`", text)):
        raise ValueError("a backslash, a # or a backtick within quotes")
    stand_ins = {f"_quoted_{k}": name for k, name in enumerate(quoted)}
    keys = iter(stand_ins)

    def read(node: ast.expr, depth: int) -> Node:
        def applied(function: str, *arguments: ast.expr) -> Call:
            return Call(function, tuple(read(argument, depth + 1) for argument in arguments))

        match node if depth < DEEPEST else None:
            case ast.Name(name):
                return Name(stand_ins.get(name, name))
            case ast.Constant(int() | float() as number) if abs(number) < 1e9:
                return Number(number)
            case ast.UnaryOp(ast.USub(), operand):
                return applied("neg", operand)
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return applied(_ARITHMETIC[type(operator)], left, right)
            case ast.Compare(left, [sign], [ast.Constant(level)]) if type(sign) in _COMPARISONS:
                other = Number(level) if isinstance(level, int | float) else Text(str(level))
                return call(_COMPARISONS[type(sign)], read(left, depth + 1), other)
            case ast.Compare(left, [sign], [right]) if type(sign) in _COMPARISONS:
                return applied(_COMPARISONS[type(sign)], left, right)
            case ast.Call(ast.Name(function), arguments, []) if function in functions:
                return applied(function, *arguments)
        raise ValueError(f"'{ast.unparse(node)[:60]}'")

    try:
        return read(ast.parse(QUOTED.sub(lambda _: f" {next(keys)} ", text).strip(), mode="eval").body, 0)
    except (SyntaxError, RecursionError, MemoryError):
        raise ValueError("text that is no expression") from None


def walk(node: Node) -> Iterator[Node]:
    yield node
    for argument in node.arguments if isinstance(node, Call) else ():
        yield from walk(argument)


def names_in(node: Node) -> list[str]:
    return list(dict.fromkeys(part.name for part in walk(node) if isinstance(part, Name)))


def largest_parts(node: Node, allowed: Callable[[str], bool]) -> Iterator[Node]:
    """Those that hold names, and only allowed ones."""
    if (names := names_in(node)) and all(map(allowed, names)):
        yield node
    elif isinstance(node, Call):
        for argument in node.arguments:
            yield from largest_parts(argument, allowed)


def substituted(node: Node, replacements: Mapping[Node, Node]) -> Node:
    if node in replacements or not isinstance(node, Call):
        return replacements.get(node, node)
    return Call(node.function, tuple(substituted(argument, replacements) for argument in node.arguments))


def is_linear(node: Node, names: Collection[str]) -> bool:
    """Whether it is linear in all those names together."""

    def degree(part: Node) -> int:
        if not isinstance(part, Call):
            return int(isinstance(part, Name) and part.name in names)
        degrees = [degree(argument) for argument in part.arguments]
        if part.function in ("+", "-", "neg"):
            return max(degrees)
        if part.function == "*" or (part.function == "/" and not degrees[1]):
            return sum(degrees)
        return 2 * max(degrees)

    return degree(node) < 2


def written(node: Node) -> str:
    """As text that reads back as the same tree."""

    def operand(part: Node, least: int) -> str:
        own = _BINDING.get(part.function, 9) if isinstance(part, Call) else 9
        negative = isinstance(part, Number) and part.value < 0
        return f"({written(part)})" if own < least or negative else written(part)

    match node:
        case Number(value):
            return f"{value:.15g}"
        case Name(name):
            return name if name.isidentifier() else f"`{name}`"
        case Text(value):
            return repr(value)
        case Call("neg", (only,)):
            return f"-{operand(only, _BINDING['neg'])}"
        case Call(sign, (left, right)) if sign in _BINDING:
            binding = _BINDING[sign]
            chains = sign in "+-*/"
            return f"{operand(left, binding + (not chains))} {sign} {operand(right, binding + 1)}"
    return f"{node.function}({', '.join(map(written, node.arguments))})"


_BINDING = dict.fromkeys(COMPARISONS, 0) | {"+": 1, "-": 1, "*": 2, "/": 2, "neg": 3, "**": 4}


def _power_by_base(value: Floats, base: Floats, exponent: Floats) -> Floats:
    # A base of zero is a time or a dose of zero, which no parameter moves.
    return np.where(base == 0, exponent == 1, exponent * value / np.where(base == 0, 1, base))


def _comparison(compare: np.ufunc) -> tuple[Callable[..., Any], ...]:
    return lambda a, b: compare(a, b) * 1.0, lambda v, a, b: 0.0, lambda v, a, b: 0.0


# Each function, and its derivative by each argument given its value and the arguments.
RULES: dict[str, tuple[Callable[..., Any], ...]] = {
    "+": (np.add, lambda v, a, b: 1, lambda v, a, b: 1),
    "-": (np.subtract, lambda v, a, b: 1, lambda v, a, b: -1),
    "*": (np.multiply, lambda v, a, b: b, lambda v, a, b: a),
    "/": (np.divide, lambda v, a, b: 1 / b, lambda v, a, b: -v / b),
    "**": (np.power, _power_by_base, lambda v, a, b: v * np.log(np.where(a == 0, 1, a))),
    "neg": (np.negative, lambda v, a: -1),
    "exp": (np.exp, lambda v, a: v),
    "log": (np.log, lambda v, a: 1 / a),
    "sqrt": (np.sqrt, lambda v, a: _power_by_base(v, a, np.array(0.5))),
    "abs": (np.abs, lambda v, a: np.sign(a)),
    "minimum": (np.minimum, lambda v, a, b: 1.0 * (a <= b), lambda v, a, b: 1.0 * (a > b)),
    "maximum": (np.maximum, lambda v, a, b: 1.0 * (a >= b), lambda v, a, b: 1.0 * (a < b)),
    **{sign: _comparison(compare) for sign, compare in COMPARISONS.items()},
}
FUNCTIONS = ("exp", "log", "sqrt", "abs", "minimum", "maximum")


def evaluate(node: Node, values: Mapping[str, Any]) -> Any:
    """With a number or an array for each name. Comparisons with text must have been replaced."""
    if isinstance(node, Call):
        return RULES[node.function][0](*(evaluate(argument, values) for argument in node.arguments))
    return values[node.name] if isinstance(node, Name) else np.float64(node.value)


def derivatives(node: Node, values: Mapping[str, Any], names: Collection[str]) -> tuple[Any, dict[str, Any]]:
    """The value, and its exact derivative by each of those names that it holds."""
    if not isinstance(node, Call):
        return evaluate(node, values), {node.name: 1} if isinstance(node, Name) and node.name in names else {}
    arguments, inner = zip(*(derivatives(part, values, names) for part in node.arguments), strict=True)
    function, *rules = RULES[node.function]
    value = function(*arguments)
    slopes: dict[str, Any] = {}
    for rule, own in zip(rules, inner, strict=True):
        outer = rule(value, *arguments) if own else 0
        for name, slope in own.items():
            term = _product(outer, slope)
            slopes[name] = slopes[name] + term if name in slopes else term
    return value, slopes


def _product(a: Any, b: Any) -> Any:
    """Spares the copy of a large array that a factor of 1 would make."""
    if isinstance(a, int) and a == 1:
        return b
    return a if isinstance(b, int) and b == 1 else a * b
