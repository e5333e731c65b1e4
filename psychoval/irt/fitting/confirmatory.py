"""`fit_irt`: one factor, equal slopes, correlated factors or bifactor."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from psychoval.errors import ModelError, PlanError, expect, listing, suggestion
from psychoval.irt.banks.bank import Bank
from psychoval.irt.fitting.estimation import Estimate, estimate
from psychoval.irt.fitting.fit import Fit, UnidentifiedFit, estimation_notes, restraint_notes
from psychoval.irt.fitting.model import Group, Model, check_identified
from psychoval.irt.fitting.problems import Undetermined, diagnose
from psychoval.irt.fitting.responses import Responses, item_names, prepare
from psychoval.irt.fitting.structures import Domains, Layout, lay_out
from psychoval.irt.latent import Correlated, Shifted
from psychoval.results import Floats

if TYPE_CHECKING:
    from psychoval.data.instrument import Instrument

Fixed = Bank | Mapping[tuple[str, str], float]


def fit_irt(
    items: pd.DataFrame,
    instrument: "Instrument | None" = None,
    *,
    structure: str = "unidimensional",
    domains: Domains | None = None,
    model: str | Mapping[str, str] | None = None,
    equal_slopes: Sequence[str] = (),
    fixed: Fixed | None = None,
    prior: float | None = None,
) -> Fit:
    """Fit an item response model by full-information marginal maximum likelihood.

    Parameters
    ----------
    items : DataFrame
        One column an item and one row a patient, from pandas, polars or Arrow. Blanks are missing answers.
    instrument : Instrument, optional
        Declares the items, their categories, reversed items and missing codes; other columns are then
        ignored. Without it every column is an item, scored as it stands.
    structure : {"unidimensional", "rasch", "correlated", "bifactor"}
        The factors. "rasch" is one factor, with one slope for all items.
    domains : mapping, optional
        The items of each factor; by default the instrument's.
    model : {"graded", "gpcm"} or mapping, optional
        The item model, for all items or by item. By default it is graded, but with "rasch" it is partial
        credit, as in Rasch's own model. For a binary item both are the 2PL.
    equal_slopes : sequence of str
        Items that share one slope.
    fixed : mapping or Bank, optional
        Values by (item, parameter); or a bank, whose items then set the scale, so that the sample's mean and
        SD are estimated.
    prior : float, optional
        The SD of a weak normal prior on the slopes, such as 3, which keeps them from running away. A
        bifactor model takes one by itself if a slope does, and says so in its notes.

    Returns
    -------
    Fit
        Check `converged` and `notes` before using it.

    References
    ----------
    Bock, R. D., & Aitkin, M. (1981). Marginal maximum likelihood estimation of item parameters: Application
    of an EM algorithm. Psychometrika, 46(4), 443-459.

    Examples
    --------
    >>> import psychoval as pv
    >>> baseline = pv.demo_trial().query("visit == 'Baseline'")
    >>> items = baseline.loc[:, "q01":"q06"]
    >>> fit = pv.fit_irt(items)
    >>> fit.converged, fit.nobs
    (True, 325)
    >>> print(round(fit.params["q01", "a"], 1))
    2.1
    """
    if isinstance(fixed, Bank):
        _check_anchor_bank(fixed, structure)
    responses = prepare(items, instrument, model, fixed if isinstance(fixed, Bank) else None, structure)
    if domains is None:
        domains = instrument.domains if instrument else {}
    return fit_responses(responses, structure, domains, equal_slopes, fixed, prior)


def fit_responses(
    responses: Responses,
    structure: str,
    domains: Domains,
    equal_slopes: Sequence[str] = (),
    fixed: Fixed | None = None,
    prior: float | None = None,
) -> Fit:
    expect(domains, Mapping, "Give the domains as a dictionary, such as {'sleep': ['q2', 'q5']}")
    domains = {str(name): item_names(members) for name, members in domains.items()}
    equal_slopes, declared = item_names(equal_slopes), [item.name for item in responses.items]
    for name in (*equal_slopes, *(name for members in domains.values() for name in members)):
        if name not in declared:
            raise PlanError(f"'{name}' is not one of the items. {suggestion(name, declared)}")
    layout = lay_out(responses, structure, domains, equal_slopes)
    if isinstance(fixed, Bank):
        layout = replace(layout, latent=Shifted(1, 1), starts=[np.r_[start, 0, 1] for start in layout.starts])
    group = _group(responses, layout, _fixed_values(responses, layout, fixed) if fixed else {})
    specified = Model((group,), prior)
    check_identified(specified, group.index.max() + 1)
    starts = [group.free_values(_respecting(group, start)) for start in layout.starts]
    # A weak specific factor often merges with one of its items, which is no fault of the data.
    found = estimate(specified, starts, restrain=structure == "bifactor" and prior is None)
    if not fixed:
        found = _oriented(found)
    slopes, intercepts, _ = group.parameters(found.x)
    root = group.distribution(found.x)[1]
    bank = Bank(
        responses.with_estimates(slopes, intercepts),
        layout.factors,
        layout.structure,
        tuple(map(tuple, (root @ root.T).tolist())) if layout.structure == "correlated" else (),
        {name: tuple(members) for name, members in domains.items()},
    )
    undetermined, problems = diagnose(found, responses, bank)
    notes = (
        *problems,
        *responses.notes,
        *layout.notes,
        *restraint_notes(found, responses.names),
        *estimation_notes(found),
        *_notes(bank, found, undetermined),
    )
    return (UnidentifiedFit if undetermined.any() else Fit)(
        bank=replace(bank, notes=problems, identified=False) if undetermined.any() else bank,
        llf=found.llf,
        nobs=int(specified.nobs),
        n_parameters=specified.determined_count(len(found.x)),
        problems=problems,
        notes=notes,
        responses=responses,
        estimate=found,
        undetermined=undetermined,
    )


def _check_anchor_bank(bank: Bank, structure: str) -> None:
    if bank.structure != "unidimensional" or structure != "unidimensional":
        raise ModelError(
            "A fixed bank anchors a unidimensional model only. Fix values by (item, parameter) instead."
        )
    if guessed := [item.name for item in bank.items if item.lower_asymptote]:
        raise ModelError(
            f"Items with a lower asymptote ({listing(guessed)}) can be scored but can't anchor a fit."
        )


def _fixed_values(responses: Responses, layout: Layout, fixed: Fixed) -> dict[int, float]:
    """By position among the group's parameters."""
    count = len(responses.modelled)
    positions: dict[tuple[str, str], int] = {}
    for k, item in enumerate(responses.modelled):
        names = replace(item, slopes=(0.0,) * len(layout.factors)).parameter_names
        intercepts = layout.labels.size + responses.boundaries.first[k] + np.arange(len(item.intercepts))
        own = [*range(k, layout.labels.size, count), *intercepts]
        positions |= {(item.name, name): int(position) for name, position in zip(names, own, strict=True)}
    if isinstance(fixed, Bank):
        fixed = {key: value for key, value in fixed.params.to_dict().items() if key in positions}
        if not fixed:
            raise ModelError("None of the fixed bank's items is among the columns.")
    fixed = {
        (str(key[0]), *key[1:]) if isinstance(key, tuple) else key: value for key, value in fixed.items()
    }
    for key, value in fixed.items():
        if key not in positions or not np.isfinite(value):
            raise PlanError(f"The parameter {key} can't be fixed at {value}. {suggestion(key, positions)}")
        if positions[key] < layout.labels.size and value and not layout.labels.T.flat[positions[key]]:
            raise PlanError(f"The structure holds {key} at zero, so it can't be fixed at {value}.")
    return {positions[key]: value for key, value in fixed.items()}


def _group(responses: Responses, layout: Layout, fixed: dict[int, float]) -> Group:
    others = len(layout.starts[0]) - layout.labels.size
    labels = np.concatenate([layout.labels.T.ravel(), layout.labels.size + 1 + np.arange(others)])
    constants = np.sign(labels).astype(float)
    labels = np.abs(labels)
    for position, value in fixed.items():
        tied = (labels == labels[position]) & (labels > 0)
        constants[tied] *= value * constants[position]
        labels[tied] = 0
    index = np.unique(np.append(labels, 0), return_inverse=True)[1][:-1] - 1
    return Group(
        patterns=responses.patterns,
        pairs=responses.design.pairs(layout.factor_of),
        factors=len(layout.factors),
        index=index,
        constants=constants,
        latent=layout.latent,
        specific=layout.specific,
    )


def _respecting(group: Group, start: Floats) -> Floats:
    """The start, with free intercepts moved so that they stay in order around any fixed ones."""
    fixed = group.index < 0
    if not fixed[group.slope_count :].any():
        return start
    start, boundaries = start.copy(), group.patterns.boundaries
    for item in np.flatnonzero(~boundaries.partial_credit):
        own = group.slope_count + np.flatnonzero(boundaries.item == item)[::-1]
        if len(held := own[fixed[own]]):
            if (np.diff(group.constants[held]) <= 0).any():
                raise ModelError(
                    "The fixed intercepts of a graded item must fall from each boundary to the next."
                )
            start[own] += np.interp(start[own], start[held], group.constants[held] - start[held])
    return start


def _oriented(found: Estimate) -> Estimate:
    """Turn each factor so that its slopes sum to a positive number."""
    group = found.model.groups[0]
    slopes, intercepts, latent_values = group.parameters(found.x)
    signs = np.where(slopes.sum(axis=0) < 0, -1, 1)
    if (signs > 0).all():
        return found
    if isinstance(group.latent, Correlated):
        root = group.latent(latent_values)[1] * signs[:, None]
        angles = group.latent.values(root @ root.T + 1e-10 * np.eye(len(root)))
        return estimate(
            found.model, [group.free_values(np.r_[(slopes * signs).T.ravel(), intercepts, angles])]
        )
    turned = group.free_values(np.r_[(slopes * signs).T.ravel(), intercepts])
    flips = np.where(turned * found.x < 0, -1, 1)
    return replace(found, x=turned, rough_covariance=found.rough_covariance * np.outer(flips, flips))


def _notes(bank: Bank, found: Estimate, undetermined: Undetermined) -> list[str]:
    notes = []
    slopes = np.where(undetermined.slopes, np.nan, [item.slopes for item in bank.modelled])
    main = slopes.sum(axis=1)
    if bank.structure == "bifactor":  # an item that rises with its domain may be flat in the general factor
        main = np.maximum(slopes[:, 0], main)
    if negative := [item.name for item, slope in zip(bank.modelled, main, strict=True) if slope < 0]:
        notes.append(
            f"{listing(negative)}: the slope is negative. If the item is worded in reverse, declare it "
            "reversed; nothing was flipped."
        )
    known = bank.correlations and not undetermined.correlations.any()
    if known and np.linalg.eigvalsh(bank.correlation_matrix)[0] < 1e-3:
        notes.append(
            "The factor correlations are at their boundary: the data support fewer factors than domains."
        )
    if isinstance(found.model.groups[0].latent, Shifted):
        mean, sd = found.latent_moments(0)[:, 0]
        if np.isfinite(mean + sd):
            notes.append(f"On the fixed items' scale the sample has mean {mean:.3f} and SD {sd:.3f}.")
    return notes
