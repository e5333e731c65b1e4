"""Mixed models and MMRM for total scores over time."""
