"""From the cells of one model to their records."""
