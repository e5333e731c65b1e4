"""Stand-alone R and Python functions for the link's series. No text from the bank enters the code."""

from collections.abc import Iterable
from textwrap import fill

from psychoval.link.chebyshev import Approximation, Series

PURPOSES = {
    "mean": "The expected total (pn1).",
    "sd": "The SD of the total (pn2).",
    "z_mean": "The expected z value (pn3).",
    "z_sd": "The SD of the z value (pn4).",
    "sd_at_mean": "The SD of the total, given its mean.",
    "z_sd_at_mean": "The SD of the z value, given its mean.",
}

R_SERIES = """\
# Clenshaw's recurrence, which stays accurate at any degree.
link_series <- function(x, coefficients, domain, bounds, logit_between = NULL) {
  x <- pmin(pmax(x, domain[1]), domain[2])
  if (!is.null(logit_between)) {
    x <- qlogis((x - logit_between[1]) / diff(logit_between))
    domain <- qlogis((domain - logit_between[1]) / diff(logit_between))
  }
  x <- (2 * x - sum(domain)) / diff(domain)
  b1 <- b2 <- 0
  for (coefficient in rev(coefficients[-1])) {
    b0 <- coefficient + 2 * x * b1 - b2
    b2 <- b1
    b1 <- b0
  }
  pmin(pmax(coefficients[1] + x * b1 - b2, bounds[1]), bounds[2])
}
"""

PYTHON_SERIES = """\
import numpy as np


def link_series(x, coefficients, domain, bounds, logit_between=None):
    x, domain = np.clip(np.asarray(x, dtype=float), *domain), np.array(domain)
    if logit_between is not None:
        low, high = logit_between
        x, domain = (np.log((value - low) / (high - value)) for value in (x, domain))
    return np.clip(np.polynomial.Chebyshev(coefficients, domain)(x), *bounds)
"""


def header(approximation: Approximation, score_range: tuple[int, int], mark: str) -> str:
    low, high = approximation.series["mean"].domain
    lines = (
        f"The link from psi to a total score of {score_range[0]} to {score_range[1]}, written by psychoval.",
        f"Chebyshev series, checked for psi from {low:g} to {high:g}. Beyond, they stay level.",
    )
    return "".join(f"{mark} {line}\n" for line in lines)


def description(series: Series) -> str:
    return f"{PURPOSES[series.name]} Degree {series.degree}; largest error {series.largest_error:.2g}."


def r_code(approximation: Approximation, score_range: tuple[int, int]) -> str:
    functions = [
        f"# {description(series)}\n"
        f"link_{name} <- function({_argument(series)}) {{\n"
        f"  link_series(\n{_arguments(series, ' ' * 4, '{} = c({})')}\n  )\n}}\n"
        for name, series in approximation.series.items()
    ]
    return "\n".join([header(approximation, score_range, "#"), R_SERIES, *functions])


def python_code(approximation: Approximation, score_range: tuple[int, int]) -> str:
    functions = [
        f"def link_{name}({_argument(series)}):\n"
        f'    """{description(series)}"""\n'
        f"    return link_series(\n{_arguments(series, ' ' * 8, '{}=[{}]')}\n    )\n"
        for name, series in approximation.series.items()
    ]
    return "\n\n".join([header(approximation, score_range, "#") + "\n" + PYTHON_SERIES, *functions])


def _argument(series: Series) -> str:
    return "mean" if series.logit_between else "psi"


def _arguments(series: Series, indent: str, form: str) -> str:
    def listed(key: str, values: Iterable[float]) -> str:
        text = form.format(key, ", ".join(repr(float(value)) for value in values))
        return fill(text, 100, initial_indent=indent, subsequent_indent=indent + "  ", break_on_hyphens=False)

    keys = ("coefficients", "domain", "bounds", "logit_between")
    given = [listed(key, values) for key in keys if (values := getattr(series, key))]
    return ",\n".join([indent + _argument(series), *given])
