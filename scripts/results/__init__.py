"""`docs/results.md`: the records of the shipped grids, beside the papers."""
