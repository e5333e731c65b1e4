"""Rows that a model's design sets apart with too few patients for their estimates to be told."""

import numpy as np
import pandas as pd

from psychoval.data.privacy import patients_by_value
from psychoval.longitudinal.formulas import Encoding
from psychoval.results import Bools, Floats, Ints


def in_small_cell(columns: Floats, patient: Ints, fewest: int) -> Bools:
    """A cell is the rows with the same levels, whether these are coded 0 and 1 or otherwise."""
    marks = (columns != 0) + 2 * (columns > columns.min(axis=0))
    cells = pd.util.hash_pandas_object(pd.DataFrame(marks), index=False)
    sizes = patients_by_value(cells, patient)
    return cells.isin(sizes.index[sizes < fewest]).to_numpy(copy=True)


def in_small_cell_of_a_term(encoding: Encoding, matrix: Floats, patient: Ints, fewest: int) -> Bools:
    """Each term is taken with its margins. `matrix` has the encoding's columns."""
    small, columns = np.zeros(len(matrix), bool), encoding.spec.term_indices
    for term in columns:
        margins = [k for other in columns if set(other.factors) <= set(term.factors) for k in columns[other]]
        small |= in_small_cell(matrix[:, margins], patient, fewest)
    return small
