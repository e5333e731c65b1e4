"""A fit's course as one tree, less the coefficients that only a few patients determine."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress

import numpy as np

from psychoval.errors import NotEvaluableError, listing
from psychoval.longitudinal.cells import in_small_cell, in_small_cell_of_a_term
from psychoval.longitudinal.drug_effects import OFFSET, DrugEffect, SharedShape
from psychoval.longitudinal.expressions import Call, Name, Node, Number, Text
from psychoval.longitudinal.formulas import Encoding
from psychoval.longitudinal.mmrm.design import Columns
from psychoval.longitudinal.records import level_of
from psychoval.longitudinal.saved.terms import term_trees
from psychoval.longitudinal.saved.trees import (
    MEAN_EXPOSURE,
    FactorSymbol,
    Rows,
    Symbol,
    Tree,
    names_in,
    nodes,
    product,
    rewritten,
    tree_of,
)
from psychoval.longitudinal.trajectories import FormulaTrajectory, FunctionTrajectory, Trajectory
from psychoval.longitudinal.written import ExpressionTrajectory
from psychoval.results import Bools, Floats

EXACT = 1e-7


@dataclass(frozen=True, eq=False)
class Course:
    """`recoding` (names, the fit's parameters) gives this course's parameters from the fit's."""

    tree: Tree
    names: list[str]
    recoding: Floats
    described: Bools  # the rows for which it is the fit's own course


def course_of_terms(encoding: Encoding, rows: Rows, kept: Bools, fewest: int) -> Course:
    """Of an MMRM. `kept` are the rows of the arms and visits that are saved."""
    terms, recoding, described = _recoded(encoding, rows, kept, fewest)
    return Course(_weighted_sum(terms), list(terms), recoding, described)


def course_of(trajectory: Trajectory, rows: Rows, kept: Bools, fewest: int) -> Course:
    """Of a mixed model."""
    if isinstance(trajectory, FormulaTrajectory):
        return _of_formula(trajectory, rows, kept, fewest)
    if isinstance(trajectory, ExpressionTrajectory):
        tree, kept = _of_expression(trajectory, rows, kept, fewest)
    else:
        assert isinstance(trajectory, FunctionTrajectory)
        tree = _traced(trajectory)
    tests = [node for node in nodes(tree) if node[0] in ("level", "==", "!=")]
    for test in (test for test in tests if not names_in(test, "parameter")):
        if (
            in_small_cell(rows.values(test)[:, None], rows.patient, fewest)[kept].any()
            or not rows.values(test)[kept].any()
        ):
            raise NotEvaluableError(
                f"The trajectory sets fewer than {fewest} patients apart by "
                f"{listing(names_in(test, 'level', 'column'))}. Pool them with others."
            )
    used = np.isin(trajectory.names, names_in(tree, "parameter"))
    return Course(tree, list(compress(trajectory.names, used)), np.eye(len(used))[used], kept)


def require_unchanged(
    course: Course, names: list[str], normal: Collection[str], lognormal: Collection[str]
) -> None:
    """A parameter that varies between patients must be one of the saved course as it is of the fit's."""
    for name in (name for name in names if name in normal or name in lognormal):
        own = np.array([other == name for other in course.names])
        same = own.any() and np.array_equal(course.recoding[:, names.index(name)], own)
        if not same or (name in lognormal and np.count_nonzero(course.recoding[own]) > 1):
            raise NotEvaluableError(
                f"'{name}' varies between patients, and can't be told without a spline's outer knots or a "
                "rare level. Use poly() for bs(), or pool the rare levels."
            )


def _traced(trajectory: FunctionTrajectory) -> Tree:
    parameters = {name: Symbol(("parameter", name)) for name in trajectory.names}
    columns = {
        name: FactorSymbol(name) if name in trajectory.levels else Symbol(("column", name))
        for name in trajectory.variables
    }
    try:
        return tree_of(trajectory.function(parameters, columns))
    except (TypeError, AttributeError, ValueError) as cause:
        raise NotEvaluableError(
            "The trajectory's function can't be written out. It may use arithmetic, comparisons, and "
            "NumPy's exp, log, sqrt, abs, tanh, minimum, maximum, clip and where."
        ) from cause


def _of_expression(
    trajectory: ExpressionTrajectory, rows: Rows, kept: Bools, fewest: int
) -> tuple[Tree, Bools]:
    """A rare level's covariate becomes zero, and takes its coefficient with it."""
    covariates: dict[str, Tree] = {}
    for encoding in trajectory.covariates:
        terms, recoding, kept = _recoded(encoding, rows, kept, fewest)
        if not np.array_equal(recoding, np.equal.outer(list(terms), encoding.names)):
            raise NotEvaluableError(
                f"'{encoding.text}' can't be told without a spline's outer knots or a rare reference level. "
                "Use poly() for bs(), or choose a common reference."
            )
        covariates |= {name: terms.get(name, 0.0) for name in encoding.names}

    def converted(node: Node) -> Tree:
        match node:
            case Number(value):
                return float(value)
            case Name(name) if name in trajectory.names:
                return ("parameter", name)
            case Name(name):
                return ("column", name) if name in rows.frame else covariates[name]
            case Call("==" | "!=" as sign, (Name(name), Text(value) | Number(value))) if (
                name in trajectory.levels
            ):
                same = ("level", name, level_of(value, trajectory.levels[name], name))
                return same if sign == "==" else ("-", 1.0, same)
            case Call("neg", (operand,)):
                return ("*", -1.0, converted(operand))
        assert isinstance(node, Call)
        parts = [converted(argument) for argument in node.arguments]
        return 0.0 if node.function == "*" and 0.0 in parts else (node.function, *parts)

    tree = converted(trajectory.tree)
    amounts = names_in(tree, "column")  # of a factor that also serves as a number, the levels are numbers

    def as_number(node: Tree) -> Tree:
        return (
            ("==", ("column", node[1]), float(node[2])) if node[0] == "level" and node[1] in amounts else node
        )

    return rewritten(tree, as_number), kept


def _of_formula(trajectory: FormulaTrajectory, rows: Rows, kept: Bools, fewest: int) -> Course:
    encoding, time = trajectory.encoding, ("column", trajectory.time)
    assert isinstance(encoding, Encoding)
    terms, of_terms, described = _recoded(encoding, rows, kept, fewest)
    added: dict[str, Tree] = {}
    for part in trajectory.added:
        if isinstance(part, SharedShape):
            added |= zip(part.names, _shape(part, time), strict=True)
        elif isinstance(part, DrugEffect) and part.effect == OFFSET:
            added |= {name: product(-1.0, dose, (">", time, 0.0)) for name, dose in _doses(part).items()}
        elif isinstance(part, DrugEffect):
            added |= {name: product(-1.0, mean, time) for name, mean in _means(part, rows, time).items()}
    if trajectory.slowing:
        slopes = np.count_nonzero(of_terms[:, trajectory.slopes], axis=1)
        slope = _weighted_sum({name: terms[name] for name, own in zip(terms, slopes, strict=True) if own})
        added |= {
            name: product(-1.0, own, slope) for name, own in _means(trajectory.slowing, rows, time).items()
        }
    ones = dict.fromkeys(terms, 1.0)
    for name in list(added):
        exposed = (rows.values(added[name], ones) != 0) & kept
        if len(np.unique(rows.patient[exposed])) < fewest:
            described = described & ~exposed
            del added[name]
    recoding = np.zeros((len(terms) + len(added), len(trajectory.names)))
    recoding[: len(terms), : len(encoding.names)] = of_terms
    recoding[range(len(terms), len(recoding)), [trajectory.names.index(name) for name in added]] = 1
    return Course(_weighted_sum(terms | added), [*terms, *added], recoding, described)


def _weighted_sum(terms: dict[str, Tree]) -> Tree:
    return ("+", *(product(("parameter", name), tree) for name, tree in terms.items())) if terms else 0.0


def _shape(shape: SharedShape, time: Tree) -> list[Tree]:
    knots, trees = [0.0, *shape.knots], [(">", time, 0.0)] * shape.step
    for before, knot, after in zip(knots, knots[1:], knots[2:], strict=False):
        if knot in shape.bends:
            rising, falling = (
                ("/", ("-", time, before), knot - before),
                ("/", ("-", after, time), after - knot),
            )
            trees.append(("maximum", ("minimum", rising, falling), 0.0))
    return trees


def _doses(effect: DrugEffect) -> dict[str, Tree]:
    trees: list[Tree] = [("level", effect.column, level) for level in effect.levels[1:]]
    return dict(zip(effect.names, trees or [("column", effect.column)], strict=True))


def _means(effect: DrugEffect, rows: Rows, time: Tree) -> dict[str, Tree]:
    """The mean exposure since time 0, which for a steady dose needs no earlier row."""
    steady = rows.frame.groupby(rows.patient)[effect.column].nunique().max() == 1
    return {
        name: ("*", dose, (">", time, 0.0)) if steady else (MEAN_EXPOSURE, dose)
        for name, dose in _doses(effect).items()
    }


def _recoded(
    encoding: Encoding, rows: Rows, kept: Bools, fewest: int
) -> tuple[dict[str, Tree], Floats, Bools]:
    """The terms that rows outside small cells determine, the map to their coefficients, and those rows."""
    terms = term_trees(encoding, rows)
    matrix = np.column_stack([rows.values(tree) for _, tree in terms])
    described = kept & ~in_small_cell_of_a_term(encoding, matrix, rows.patient, fewest)
    if not described.any():
        raise NotEvaluableError(f"Each of the formula's cells has fewer than {fewest} patients.")
    if len(Columns.of(matrix[described]).kept) == len(Columns.of(matrix[kept]).kept):
        described = kept.copy()  # no coefficient rests on those rows, as with the youngest patient's
    matrix, fitted = matrix[described], encoding.matrix(rows.frame)[described]
    determined = Columns.of(matrix)
    orthonormal = matrix @ determined.basis
    recoding = (determined.basis @ (orthonormal.T @ fitted))[determined.kept]
    # Where nothing was left out, the fit's own numbers stay to the last digit.
    sizes = determined.sizes[determined.kept, None] / np.maximum(np.linalg.norm(fitted, axis=0), 1e-300)
    recoding = np.where(np.abs(recoding - recoding.round()) * sizes < EXACT, recoding.round(), recoding)
    return dict(terms[k] for k in determined.kept), recoding, described
