"""How well a fitted item response model holds: fit, dependence, omega and DIF."""
