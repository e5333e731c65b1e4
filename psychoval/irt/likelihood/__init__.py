"""The marginal likelihood of one group on independent standard normal factors, with its derivatives.

Means, variances and correlations of the factors are folded into slopes and intercepts by `irt.model`.
Derivatives are ordered as the slopes on each factor in turn, then the intercepts.
"""
