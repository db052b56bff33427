"""From flags to cells, and from cells to records."""
