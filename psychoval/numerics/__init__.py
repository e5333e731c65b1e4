"""Quadrature, optimisation and parallel work, on arrays only."""
