"""The confirmatory models, and the rules that choose among them."""

from functools import partial

from psychoval.diagnostics.reliability import Omega
from psychoval.irt.banks.bank import Bank
from psychoval.irt.fitting.confirmatory import fit_responses
from psychoval.irt.fitting.fit import Fit
from psychoval.irt.fitting.responses import Responses
from psychoval.irt.fitting.structures import Domains
from psychoval.workflows.validate.analyses.item_models.candidates import Candidate, lowest_bic, tried_in_turn
from psychoval.workflows.validate.analyses.item_models.defects import sized_s_x2
from psychoval.workflows.validate.analyses.item_models.plan import CalibrationPlan, IrtCriteria

STRUCTURE_LABELS = {
    "rasch": "Rasch-like",
    "unidimensional": "One factor",
    "correlated": "Correlated factors",
    "bifactor": "Bifactor",
}
RULES = (
    "Unless the plan names a model, the first of these that converges and fits (by its RMSEA or, unless the "
    "plan states one, by a C2 within chance) is chosen: Rasch-like, if its BIC is below the one-factor "
    "model's and no item's S-X2 shows a large misfit; one factor (2PL, graded or partial credit); "
    "bifactor, if its general factor dominates; correlated factors; any other. If none fits, the "
    "lowest BIC with free slopes decides, but a bifactor model whose general factor does not dominate gives "
    "way to correlated factors."
)


def fit_structures(responses: Responses, domains: Domains, plan: CalibrationPlan) -> dict[str, Candidate]:
    labels = dict(STRUCTURE_LABELS)
    ordinal = {item.model for item in responses.modelled if len(item.intercepts) > 1}
    if ordinal == {"gpcm"} and plan.structure == "rasch":
        labels["rasch"] = "Rasch (partial credit)"
    wanted = [own for own in labels if domains or own in ("rasch", "unidimensional", plan.structure)]
    fitters = {labels[own]: partial(_fitted, responses, own, domains, plan.prior) for own in wanted}
    return dict(zip(wanted, tried_in_turn(fitters, responses, ahead=bool(domains)), strict=True))


def _fitted(responses: Responses, structure: str, domains: Domains, prior: float | None) -> Fit:
    fit = fit_responses(responses, structure, domains, prior=prior)
    if structure == "correlated":  # the report needs these, and here they are made beside the other fits
        _ = fit.factor_correlation_se
    return fit


def family_words(bank: Bank) -> str:
    """The items' families. Graded items with equal slopes are not Rasch's model, and are not called so."""
    equal = len({item.slopes for item in bank.modelled}) == 1
    words = {
        "binary": "Rasch (1PL)" if equal else "2PL",
        "graded": "graded response" + ", with equal slopes" * equal,
        "gpcm": "partial credit" if equal else "generalized partial credit",
    }
    kinds = (item.model if len(item.intercepts) > 1 else "binary" for item in bank.modelled)
    return " and ".join(words[kind] for kind in dict.fromkeys(kinds))


def general_factor_dominates(indices: Omega, criteria: IrtCriteria) -> bool:
    return indices.ratio >= criteria.omega_ratio and indices.ecv >= criteria.ecv


def _an_item_misfits(model: Candidate, limits: IrtCriteria) -> bool:
    """With many items the BIC favours equal slopes, though some differ enough to fail a sound item."""
    return bool((sized_s_x2(model, limits)["p_large"] < limits.false_discovery_rate).any())


def choose_structure(models: dict[str, Candidate], plan: CalibrationPlan) -> tuple[str, str]:
    """The structure, and why it was chosen."""
    if plan.structure:
        return plan.structure, "the plan names it"
    if (correlated := models.get("correlated")) and correlated.fit and correlated.fit.undetermined.sets.any():
        return "correlated", "no model is identified, and this one gives each domain a scale of its own"
    good = {name: model for name, model in models.items() if model.sound and model.fits(plan.criteria)}
    if "rasch" in good and not good["rasch"].close(plan.criteria):
        del good["rasch"]  # that chance could explain its misfit is no evidence of equal slopes
    if "rasch" in good and good["rasch"].bic < models["unidimensional"].bic:
        if "unidimensional" in good and _an_item_misfits(good["rasch"], plan.criteria):
            return "unidimensional", "it fits, and equal slopes leave an item with a large misfit"
        return "rasch", "it fits, and freeing the slopes does not lower the BIC"
    if models["unidimensional"].sound and models["unidimensional"].saturated:
        return "unidimensional", "three items can't show more factors, and equal slopes do no better"
    if "unidimensional" in good:
        best = min(good.values(), key=lambda model: model.bic)
        if best is good["unidimensional"]:
            return "unidimensional", "it fits, so no more factors are needed"
        return "unidimensional", f"it fits and is simpler, although the BIC favours {best.name}"
    sound = {name for name, model in models.items() if model.sound}
    dominant = "bifactor" in sound and general_factor_dominates(models["bifactor"].indices, plan.criteria)
    if dominant and "bifactor" in good:
        return "bifactor", "one factor is not enough, and this model fits with a dominant general factor"
    if "correlated" in good:
        return (
            "correlated",
            "it fits, and neither one factor nor a sound bifactor model with a dominant general factor does",
        )
    if good:
        return next(iter(good)), "it is the simplest model that converged and fits"
    # Equal slopes can't run away, so here they could win by default and hide what went wrong. A bifactor
    # model soaks up misfit, so its BIC is no evidence of a general factor.
    passed_over = {"rasch", "bifactor"} if "correlated" in sound and not dominant else {"rasch"}
    chosen, rule = lowest_bic([model for name, model in models.items() if name not in passed_over])
    if "rasch" in sound and chosen.sound and models["rasch"].bic < chosen.bic:
        rule += " with free slopes"
    if "bifactor" in passed_over & sound and models["bifactor"].bic < chosen.bic:
        rule += ", apart from a bifactor model whose general factor does not dominate"
    return next(name for name, model in models.items() if model is chosen), rule
