"""A saved fit's mean and SD as assignments, in the arithmetic that NONMEM and nlmixr2 can differentiate."""

from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from psychoval.errors import NotEvaluableError
from psychoval.link.chebyshev import TOLERANCES, Series, approximate
from psychoval.link.curves import Link
from psychoval.longitudinal.expressions import COMPARISONS
from psychoval.longitudinal.mixed.likelihood import link_tables
from psychoval.longitudinal.saved import trees
from psychoval.longitudinal.saved.model import SavedFit, effect_covariance
from psychoval.longitudinal.saved.trees import Symbol, Tree
from psychoval.results import Floats
from psychoval.workflows.export.names import Names, comment

LONGEST_EXPRESSION = 55  # two of them and a name fit NONMEM's line of 160 characters
TIGHT = (1e-3, 1e-3, 1e-4, 1e-4)
LEAST_EIGENVALUE = 1e-6
VARIABLE = "variable"


class Statements(ABC):
    """Writes `lines`, which end by giving the `mean` and `sd` of the normal score or z value."""

    mark: str  # of a comment
    assign: str
    time: str
    mean: str
    sd: str

    def __init__(self, fit: SavedFit) -> None:
        self.fit, self.names = fit, Names(fit.file)
        self.lines: list[str] = []
        self._known: dict[Tree, str] = {}
        self._parameters()
        self._define("PSI", self._text(fit.file.course))
        self._observation()

    @abstractmethod
    def number(self, value: float) -> str: ...

    @abstractmethod
    def function(self, name: str) -> str: ...

    @abstractmethod
    def typical(self, parameter: str) -> str: ...

    @abstractmethod
    def eta(self, position: int) -> str: ...

    @abstractmethod
    def indicator(self, name: str, left: str, sign: str, right: str) -> None:
        """Define the name as 1 where the comparison holds, and 0 elsewhere."""

    @abstractmethod
    def series(self, series: Series, argument: str, result: str, tag: str) -> None: ...

    def header(self) -> str:
        file = self.fit.file
        lines = [
            comment(self.fit.heading()),
            f"Written by psychoval. Its -2 log-likelihood was {file.ofv:.3f}.",
        ]
        return "".join(f"{self.mark} {line}\n" for line in [*lines, *self.names.legend()])

    @property
    def omega(self) -> Floats:
        """Both programs need it positive definite, which a correlation of 1 is not."""
        covariance = effect_covariance(self.fit.file, self.fit.params.to_dict())
        sds = np.sqrt(np.diag(covariance))
        if len(sds) and np.linalg.eigvalsh(covariance / np.outer(sds, sds))[0] < LEAST_EIGENVALUE:
            covariance = covariance + LEAST_EIGENVALUE * np.diag(sds**2)
        return covariance

    @property
    def correlated(self) -> bool:
        return bool(np.tril(self.omega, -1).any())

    def _parameters(self) -> None:
        effects = {own.parameter: (position, own) for position, own in enumerate(self.fit.file.random)}
        for name, stem in self.names.parameters.items():
            text = self.typical(name)
            if name in effects:
                eta, lognormal = self.eta(effects[name][0]), effects[name][1].lognormal
                text += f"*{self.function('exp')}({eta})" if lognormal else f" + {eta}"
            self._define(f"P_{stem}", text)

    def _observation(self) -> None:
        fit, kind = self.fit, self.fit.kind
        prefix = "z_" if kind.discrete else ""
        series = _series(fit.link) if fit.link and kind.needs_link else {}
        if kind.link_mean:
            self.series(series[f"{prefix}mean"], "PSI", self.mean, "M")
        else:
            self._define(self.mean, "PSI")
        if kind.link_sd and kind.link_mean:
            self.series(series[f"{prefix}sd"], "PSI", "LINK_SD", "S")
        elif kind.link_sd and fit.link:
            if f"{prefix}sd_at_mean" not in series:
                raise NotEvaluableError("No series follows this link's SD as a function of its mean.")
            held = self._atom(_levelled(*link_tables.levelling(fit.link, kind.scale)))
            self.series(series[f"{prefix}sd_at_mean"], held, "LINK_SD", "S")
        parts = ["LINK_SD"] * kind.link_sd
        parts += [f"P_{self.names.parameters[fit.file.residual]}"] if fit.file.residual else []
        self._define(self.sd, (" + " if fit.file.residual == "sd_added" else "*").join(parts))

    def _define(self, name: str, text: str) -> str:
        self.lines.append(f"{name} {self.assign} {text}")
        return name

    def _new_name(self, key: Tree) -> str:
        return self._known.setdefault(key, f"TERM{len(self._known) + 1}")

    def _stored(self, text: str) -> str:
        return (
            text if text.isidentifier() else self._known.get(text) or self._define(self._new_name(text), text)
        )

    def _atom(self, tree: Tree) -> str:
        """A name or a number."""
        return self._stored(self._text(tree)) if isinstance(tree, tuple) else self._text(tree)

    def _operand(self, tree: Tree, bare: tuple[str, ...] = ()) -> str:
        """In brackets, unless it needs none or its operation is among the `bare`."""
        text = self._text(tree)
        if len(text) > LONGEST_EXPRESSION:
            return self._stored(text)
        if (
            not isinstance(tree, tuple)
            or text.isidentifier()
            or tree[0] in (*bare, "exp", "log", "sqrt", "abs")
        ):
            return text
        return f"({text})"

    def _text(self, tree: Tree) -> str:
        if not isinstance(tree, tuple):
            return self.number(tree) if tree >= 0 else f"({self.number(tree)})"
        match tree:
            case (head, name) if head == VARIABLE:
                return str(name)
            case (head, _) if head == trees.MEAN_EXPOSURE:
                return self.names.exposures[tree]
            case ("parameter", name):
                return f"P_{self.names.parameters[name]}"
            case ("column", name):
                return self.names.columns.get(name, self.time)
            case ("level", name, level):
                levels = list(self.names.levels[name])
                return self._text(
                    ("==", ("column", name), levels.index(level) + 1.0) if level in levels else 0.0
                )
            case (sign, left, right) if sign in COMPARISONS:
                if tree not in self._known:
                    sides = self._atom(left), self._atom(right)
                    self.indicator(self._new_name(tree), sides[0], sign, sides[1])
                return self._known[tree]
            case ("minimum" | "maximum" as head, first, second):
                # NONMEM's own MIN and MAX have no derivatives.
                test = self._text(("<" if head == "minimum" else ">", first, second))
                otherwise = f" + (1 - {test})*{self._atom(second)}" if second else ""
                return self._stored(f"{test}*{self._atom(first)}{otherwise}")
            case ("**", base, exponent):
                return self._power(base, exponent)
            case ("+" | "-" | "*" | "/" as sign, *parts):
                return self._chain(sign, parts)
        return f"{self.function(tree[0])}({self._operand(tree[1], ('+', '-', '*', '/'))})"

    def _chain(self, sign: str, parts: list[Tree]) -> str:
        bare = {"+": ("*", "/"), "-": ("*", "/"), "*": ("*",), "/": ()}[sign]
        text = self._operand(parts[0], bare)
        for part in parts[1:]:
            text = self._stored(text) if len(text) > LONGEST_EXPRESSION + 2 else text
            text += (f" {sign} " if sign in "+-" else sign) + self._operand(part, bare)
        return text

    def _power(self, base: Tree, exponent: Tree) -> str:
        atom = self._atom(base)
        if exponent in (2, 3, 4):
            return "*".join([atom] * int(exponent))
        if not isinstance(exponent, tuple) and exponent <= 0:
            return f"{atom}**{self._atom(exponent)}"
        # At a dose or time of 0 the derivative would hold the logarithm of 0.
        zero = self._text(("==", base, 0.0))
        return f"(1 - {zero})*({atom} + {zero})**{self._atom(exponent)}"


def _levelled(low: float, high: float, width: float) -> Tree:
    """The mean at which an SDI model reads its SD."""
    mean = np.clip(Symbol((VARIABLE, "PSI")), low - 30 * width, high + 30 * width)  # type: ignore[call-overload]
    return (
        mean + width * (np.log1p(np.exp((low - mean) / width)) - np.log1p(np.exp((mean - high) / width)))
    ).tree


def _series(link: Link) -> dict[str, Series]:
    """Over all psi at which the expected total is half a point or more from an end."""
    ends = [*link.psi_range, *link_tables.psi_of_total(link, np.array(link.score_range, dtype=float))]
    psi_range = np.floor(min(ends)), np.ceil(max(ends))
    with suppress(NotEvaluableError):
        if not (tight := approximate(link, psi_range, TIGHT)).notes:
            return tight.series
    return approximate(link, psi_range, TOLERANCES).series
