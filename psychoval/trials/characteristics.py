"""Operating characteristics, each with its Monte Carlo standard error."""

import math
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
import pandas as pd

from psychoval.results import Floats
from psychoval.trials.plan import SimulationPlan
from psychoval.trials.records import UNCERTAIN, WITH_EFFECT
from psychoval.trials.sample_size import PowerCurve, signed_z
from psychoval.trials.validity import TOO_HIGH

JACKKNIFE_GROUPS = 50
CURVE_POINTS = 30
MOST_FAILED = 0.05  # the share of a model's fits beyond which its results carry a caution

Figures = dict[str, Any]


def _mean(name: str, values: pd.Series) -> Figures:
    """Of the values that are there."""
    values = values.astype(float)
    return {name: values.mean(), f"{name}_mcse": values.sem()}


def _share(name: str, hits: pd.Series) -> Figures:
    return {name: hits.astype(float).mean(), f"{name}_mcse": _share_error(hits)}


def _share_error(hits: pd.Series) -> float:
    """Ten hits in ten are no certainty: where all agree, the error is as if one more had not."""
    return float(hits.astype(float).sem()) or 1 / (len(hits) + 1)


def _accuracy(fits: pd.DataFrame) -> Figures:
    """Of `estimate`, where there is one."""
    fits = fits[fits["estimate"].notna()]
    error, count = fits["estimate"] - fits["true"], len(fits)
    sd, squares = fits["estimate"].std(), _mean("mse", error**2)
    rmse = math.sqrt(squares["mse"])
    return {
        "fitted": count,
        **_mean("mean", fits["estimate"]),
        **_mean("bias", error),
        "sd": sd,
        "sd_mcse": sd / math.sqrt(2 * (count - 1)) if count > 1 else math.nan,
        **_mean("mean_se", fits["se"]),
        "rmse": rmse,
        "rmse_mcse": squares["mse_mcse"] / (2 * rmse) if rmse else math.nan,
        **_share("coverage", _covers(fits)),
    }


def _covers(fits: pd.DataFrame) -> pd.Series:
    fits = fits.dropna(subset=["true", "ci_low", "ci_high"])
    return (fits["ci_low"] <= fits["true"]) & (fits["true"] <= fits["ci_high"])


def with_errors(rates: pd.DataFrame) -> pd.DataFrame:
    """The counts of null trials and rejections, with the error of each rate."""
    counts = zip(rates["rejected"], rates["trials"], strict=True)
    errors = [_share_error(pd.Series(np.arange(trials) < rejected)) for rejected, trials in counts]
    return rates.assign(rate_mcse=errors)


def _with_effect(fits: pd.DataFrame) -> pd.DataFrame:
    return fits[fits["trial"].isin(WITH_EFFECT.values())]


def _rates(plan: SimulationPlan, fits: pd.DataFrame) -> Figures:
    """A failed fit lowers the power, but doesn't flatter the type I error. Of misfits, the worst counts."""
    planned, alpha = fits[fits["trial"] == "planned"], plan.power.alpha
    null, *misfits = (fits.loc[fits["trial"] == kind, "p_value"].dropna() < alpha for kind in plan.null_kinds)
    drawn = fits[fits["trial"] == UNCERTAIN]
    # A drawn effect may have the other sign than the fitted one, and to show that is no success.
    successes = (drawn["p_value"] < alpha) & (drawn["estimate"] * drawn["true"] > 0)
    return {
        "fits": len(fits),
        "failed": int((fits["failure"] != "").sum()),
        **_share("power", planned["p_value"] < alpha),
        **(_share("success", successes) if plan.draws_parameters else {}),
        **_share("type_1_error", null),
        **_share("misfit_error", max(filter(len, misfits), key=pd.Series.mean, default=null[:0])),
        **_mean("beyond_2_sd", planned["beyond_2_sd"]),
    }


def _curve(fits: pd.DataFrame) -> Callable[[int], PowerCurve]:
    """From the trials with an effect, without the replicates of one jackknife group; -1 keeps all."""
    fits = _with_effect(fits)
    n, group = fits["n"].to_numpy(float), (fits["replicate"].to_numpy() - 1) % JACKKNIFE_GROUPS
    z = signed_z(fits["estimate"].to_numpy(), fits["p_value"].to_numpy())
    return lambda left_out: PowerCurve.fitted(n[group != left_out], z[group != left_out])


def _needed(plan: SimulationPlan, fits: pd.DataFrame) -> Floats:
    """The first arm's size for the target power: from all replicates, then without each group."""
    curve, groups = _curve(fits), range(-1, min(plan.replicates, JACKKNIFE_GROUPS))
    if not fits["true"].any():
        return np.full(len(groups), np.nan)
    return np.array([curve(group).sample_size(plan.power.target, plan.power.alpha) for group in groups])


def _jackknifed(name: str, values: Floats) -> Figures:
    return {name: values[0], f"{name}_mcse": math.sqrt((len(values) - 2) * values[1:].var())}


def performance(plan: SimulationPlan, fits: pd.DataFrame, valid: Collection[str]) -> pd.DataFrame:
    """By scenario and model. Only the `valid` models are given a saving."""
    cells = dict(iter(fits.groupby(["scenario", "model"], sort=False)))
    needed = {cell: _needed(plan, own) for cell, own in cells.items()}
    rows = []
    for (scenario, model), own in cells.items():
        planned, size, versus = (
            own[own["trial"] == "planned"],
            needed[scenario, model],
            needed[scenario, plan.versus] * (1 if model in valid else np.nan),
        )
        rows.append(
            {
                "scenario": scenario,
                "model": model,
                "n": planned["n"].iloc[0],
                "true": planned["true"].iloc[0],
                **_accuracy(planned),
                **_rates(plan, own),
                "n_params": planned["n_params"].max(),
                **_mean("relative_aic", planned["relative_aic"]),
                **_mean("relative_ofv", planned["relative_ofv"]),
                **_jackknifed("n_needed", size),
                **_jackknifed("n_saved", versus - size),
                **_jackknifed("share_saved", 1 - size / versus),
            }
        )
    return pd.DataFrame(rows)


def overview(plan: SimulationPlan, fits: pd.DataFrame, by_scenario: pd.DataFrame) -> pd.DataFrame:
    """By model: the mean over scenarios, whose Monte Carlo errors are independent."""
    averaged = [
        "bias",
        "sd",
        "coverage",
        "relative_aic",
        "relative_ofv",
        "n_needed",
        "n_saved",
        "share_saved",
    ]
    rows = []
    for model, own in by_scenario.groupby("model", sort=False):
        row = {"model": model, **_rates(plan, fits[fits["model"] == model])}
        # A scenario with no effect has no sample size; any other gap leaves the mean open.
        for name in averaged:
            kept = own[own["true"] != 0] if name.endswith(("needed", "saved")) else own
            row[name] = kept[name].mean(skipna=False)
            row[f"{name}_mcse"] = math.sqrt(
                (kept[f"{name}_mcse"] ** 2).mean(skipna=False) / max(len(kept), 1)
            )
        rows.append(row)
    return pd.DataFrame(rows)


def cautions(by_model: pd.DataFrame) -> tuple[str, ...]:
    inflated = by_model[by_model["verdict"] == TOO_HIGH]
    failing = by_model[by_model["failed"] > MOST_FAILED * by_model["fits"]]
    return tuple(
        f"{model} failed in {failed:,} of {fits:,} trials. Its bias and precision are those of the others, "
        "which may not be typical."
        for model, failed, fits in zip(failing["model"], failing["failed"], failing["fits"], strict=True)
    ) + tuple(
        f"{model} doesn't hold its type I error. {reason} Its power and the patients that it needs can't be "
        "set beside those of a valid test, and no saving is stated."
        for model, reason in zip(inflated["model"], inflated["withheld"], strict=True)
    )


def parameters(estimates: pd.DataFrame) -> pd.DataFrame:
    names = ["scenario", "model", "parameter"]
    rows = [
        {
            **dict(zip(names, cell, strict=True)),
            "true": own["true"].iloc[0],
            "median": own["estimate"].median(),
        }
        | _accuracy(own)
        for cell, own in estimates.groupby(names, sort=False)
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=[*names, "true"])


def power_curves(plan: SimulationPlan, fits: pd.DataFrame, by_scenario: pd.DataFrame) -> pd.DataFrame:
    """`power` is the fitted curve; `simulated` is the share of significant trials, at the sizes simulated."""
    frames, alpha = [], plan.power.alpha
    for (scenario, model), own in _with_effect(fits).groupby(["scenario", "model"], sort=False):
        largest = by_scenario.loc[by_scenario["scenario"] == scenario, "n_needed"].max()
        end = 1.3 * np.fmax(own["n"].max(), np.minimum(largest, 4 * own["n"].max()))
        n = np.union1d(np.linspace(2, end, CURVE_POINTS).round().astype(int), own["n"])
        significant = (own["p_value"] < alpha).groupby(own["n"])
        columns = {"simulated": significant.mean(), "simulated_mcse": significant.agg(_share_error)}
        curve = pd.DataFrame(
            {"scenario": scenario, "model": model, "n": n, "power": _curve(own)(-1).power(n, alpha)}
        )
        frames.append(curve.join(pd.DataFrame(columns), on="n"))
    return pd.concat(frames, ignore_index=True)


def residuals_by_visit(residuals: pd.DataFrame) -> pd.DataFrame:
    shares = residuals.groupby(["scenario", "model", "time"], sort=False)["beyond_2_sd"]
    return shares.agg(beyond_2_sd="mean", beyond_2_sd_mcse="sem").reset_index()


def failures(fits: pd.DataFrame) -> pd.DataFrame:
    failed = fits[fits["failure"] != ""]
    return failed[["scenario", "model", "trial", "n", "replicate", "failure"]].reset_index(drop=True)
