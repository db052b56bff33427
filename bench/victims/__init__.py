"""Models as attacks see them."""
