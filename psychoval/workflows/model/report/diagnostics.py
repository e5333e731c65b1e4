"""A mixed model against its patients' own scores."""

from functools import partial

from psychoval.longitudinal.checks import model_figures
from psychoval.longitudinal.mixed.fit import TotalScoreFit
from psychoval.report.document import Block, Figure
from psychoval.workflows.model.comparison import ModelComparison
from psychoval.workflows.model.report.columns import fitted_by


def diagnostics(results: ModelComparison) -> list[Block]:
    roles, blocks = results.data.roles, list[Block]()
    for name in results.diagnosed:
        fit, rows = results.fits[name], results.by_row[name]
        population = fitted_by(results, [name])
        assert isinstance(fit, TotalScoreFit)
        draw = partial(model_figures.observed_against_predicted, rows, roles.score)
        footnote = (
            "The population prediction is the typical patient's; the individual one is at the patient's own "
            "estimates."
        )
        if len(rows) > model_figures.MOST_POINTS:
            footnote += " Points are thinned only where they would overlap, and the means are of all."
        blocks.append(
            Figure(
                f"predicted_{name}", f"Observed against predicted, {name}", draw, "", population, [footnote]
            )
        )
        if results.individual_fits:
            draw = partial(
                model_figures.individual_fits, rows, results.individual_fits, str(roles.time), roles.score
            )
            footnote = "Patients with many visits, evenly from the best fitted. The last is the worst of all."
            blocks.append(
                Figure(f"individuals_{name}", f"Individual fits, {name}", draw, "", population, [footnote])
            )
        if len(table := results.random_effects.query("model == @name")):
            draw = partial(model_figures.effects_by_covariate, table, fit.shrinkage.to_dict())
            footnote = (
                "The mean of the patients' estimates, with its 95% interval. A number is cut into equal "
                "groups, each named by its mean. A trend suggests a covariate that the model lacks; high "
                "shrinkage can hide or feign one."
            )
            title = f"Random effects against covariates, {name}"
            blocks.append(Figure(f"random_effects_{name}", title, draw, "", population, [footnote]))
    return blocks
