"""Plans, and running them to results."""
