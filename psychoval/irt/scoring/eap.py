"""Expected a posteriori (EAP) scores, from answers and from the sum score."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import softmax

from psychoval.data.answers import read_scores
from psychoval.errors import DataError, NotEvaluableError, expect
from psychoval.irt.banks.bank import Bank, Item
from psychoval.irt.fitting.fit import Fit
from psychoval.irt.fitting.responses import Responses, plain_answers, responses_for
from psychoval.irt.likelihood.marginal import choose_nodes, general_and_specific
from psychoval.irt.likelihood.patterns import Boundaries, Patterns, collapse
from psychoval.irt.scoring.one_factor import posterior_moments
from psychoval.irt.scoring.sum_scores import sum_score_distribution
from psychoval.numerics.quadrature import line
from psychoval.numerics.threads import in_threads, own_threads
from psychoval.results import Floats, Ints


def score(bank: Bank | Fit, items: pd.DataFrame) -> pd.DataFrame:
    """Score each row by its expected a posteriori (EAP) estimate, under a standard normal prior.

    Parameters
    ----------
    bank : Bank or Fit
        The items' parameters. For a short form, give `bank.select(names)`.
    items : DataFrame
        One column an item and one row a patient, from pandas, polars or Arrow. Blanks are missing answers.

    Returns
    -------
    pandas.DataFrame
        The posterior mean `theta` and SD `se` of each row; NaN if nothing is answered. In a bifactor bank
        they are those of the general factor. Every other factor has the columns `theta_NAME` and `se_NAME`.

    References
    ----------
    Bock, R. D., & Mislevy, R. J. (1982). Adaptive EAP estimation of ability in a microcomputer environment.
    Applied Psychological Measurement, 6(4), 431-444.

    Examples
    --------
    >>> import psychoval as pv
    >>> baseline = pv.demo_trial().query("visit == 'Baseline'")
    >>> items = baseline.loc[:, "q01":"q06"]
    >>> scores = pv.score(pv.fit_irt(items), items)
    >>> list(scores.columns), len(scores)
    (['theta', 'se'], 325)
    """
    items = plain_answers(items)
    expect(items, pd.DataFrame, "The answers must be a DataFrame", DataError)
    bank = bank_of(bank)
    return score_checked(bank, read_scores(items, bank.items)).set_axis(items.index)


@own_threads()
def score_checked(bank: Bank, item_scores: Floats) -> pd.DataFrame:
    """`score`, for what `read_scores` gave."""
    responses, rows = responses_for(bank.items, item_scores), len(item_scores)
    values = np.full((rows, len(bank.factors), 2), np.nan)
    if rows:
        mean, variance = (posterior_moments if len(bank.factors) == 1 else _several_factors)(bank, responses)
        values[..., 0], values[..., 1] = mean, np.sqrt(variance)
        values[responses.categories.max(axis=1) < 0] = np.nan
    values *= bank.theta_sd
    suffixes = [f"_{factor}" for factor in bank.factors]
    if bank.structure in ("unidimensional", "bifactor"):
        suffixes[0] = ""
    columns = [name + end for end in suffixes for name in ("theta", "se")]
    return pd.DataFrame(values.reshape(rows, len(columns)), columns=columns)


def bank_of(given: Bank | Fit) -> Bank:
    expect(given, Bank | Fit, "Give a fit, or a bank from read_bank(path)")
    if isinstance(given, Fit) and not given.identified:
        raise NotEvaluableError(f"This fit gives no scores. {' '.join(given.problems)}")
    if isinstance(given, Bank) and not given.identified:
        raise NotEvaluableError(f"This bank gives no scores. {' '.join(given.notes)}")
    return given.bank if isinstance(given, Fit) else given


def _several_factors(bank: Bank, responses: Responses) -> tuple[Floats, Floats]:
    categories, _, positions = collapse(responses.categories)
    patterns = Patterns.of(categories, np.ones(len(categories)), responses.boundaries)
    patterns, slopes, intercepts = _with_guessing(bank.modelled, patterns, categories)
    count, root = len(bank.factors), bank.correlation_root
    specific = (slopes != 0) @ np.arange(count) if bank.structure == "bifactor" else None
    slopes = slopes @ root if specific is None else general_and_specific(slopes)

    def moments(part: Patterns) -> Floats:
        nodes = choose_nodes(part, slopes, intercepts, specific, 2 if specific is None else 3)
        return nodes.moments(part, slopes, intercepts, root)

    found = np.vstack(in_threads([partial(moments, part) for part in patterns.split(2000)]))
    used = np.arange(count) if specific is None else np.union1d(specific, 0)
    mean, second = np.zeros((len(found), count)), np.ones((len(found), count))
    mean[:, used], second[:, used] = found[:, 0, used], found[:, 1, used]
    mean = mean @ root.T
    return mean[positions], (second - mean**2)[positions]


def _with_guessing(
    items: Sequence[Item], patterns: Patterns, categories: Ints
) -> tuple[Patterns, Floats, Floats]:
    """With a lower asymptote g, a pass has the likelihood of a failure times 1 + exp(logit - log g).

    That factor enters as one more item, whose normaliser counts with the opposite sign.
    """
    slopes = np.array([item.slopes for item in items])
    intercepts = np.concatenate([item.intercepts for item in items])
    floors = np.array([item.lower_asymptote for item in items])
    if not len(guessed := np.flatnonzero(floors)):
        return patterns, slopes, intercepts
    old, added = patterns.boundaries, (0, len(guessed))
    extended = replace(
        patterns,
        boundaries=Boundaries(
            np.pad(old.counts, added, constant_values=1), np.pad(old.partial_credit, added)
        ),
        categories=np.hstack([categories, categories[:, guessed]]),
        tally=np.pad(patterns.tally * (floors == 0), [(0, 0), added]),
        active=np.hstack([patterns.active, -(categories[:, guessed] == 1).astype(np.int8)]),
        passes=np.pad(patterns.passes, added),
    )
    shifted = intercepts[old.first[guessed]] - np.log(floors[guessed])
    return extended, np.vstack([slopes, slopes[guessed]]), np.r_[intercepts, shifted]


def sum_score_table(bank: Bank | Fit) -> pd.DataFrame:
    """Convert each sum of the item scores to the latent scale.

    A sum that needs a category which the model merged away has a share of 0, and takes the values of the next
    lower possible sum, or of the lowest.

    Parameters
    ----------
    bank : Bank or Fit
        The items' parameters.

    Returns
    -------
    pandas.DataFrame
        For each `score`: the EAP `theta` and its `se`, the `t_score` and its `t_se`, and the expected `share`
        of patients.

    References
    ----------
    Thissen, D., Pommerich, M., Billeaud, K., & Williams, V. S. L. (1995). Item response theory for scores on
    tests including polytomous items with ordered responses. Applied Psychological Measurement, 19(1), 39-49.

    Examples
    --------
    >>> import psychoval as pv
    >>> baseline = pv.demo_trial().query("visit == 'Baseline'")
    >>> items = baseline.loc[:, "q01":"q06"]
    >>> pv.sum_score_table(pv.fit_irt(items))["t_score"].round().tolist()
    [36.0, 42.0, 46.0, 50.0, 53.0, 57.0, 63.0]
    """
    return table_of_sums(bank_of(bank))


def table_of_sums(bank: Bank, nodes: Floats | None = None) -> pd.DataFrame:
    """`sum_score_table`; or the same on given, equally spaced nodes."""
    theta, weights = line(min(0.2, 1 / np.linalg.norm(bank.slopes[:, 0]).clip(1)), 8)
    if nodes is not None:
        theta, weights = nodes[:, None], softmax(-0.5 * nodes**2)
    totals, probabilities = sum_score_distribution(bank, theta)
    share, first, second = (probabilities @ (weights[:, None] * theta ** np.arange(3))).T
    possible = np.where(share > 0, share, np.nan)
    mean = first / possible
    table = pd.DataFrame({"score": totals, "theta": mean, "se": np.sqrt(second / possible - mean**2)})
    table = table.ffill().bfill()
    table = table.assign(t_score=50 + 10 * table["theta"], t_se=10 * table["se"], share=share)
    table[["theta", "se"]] *= bank.theta_sd
    return table
