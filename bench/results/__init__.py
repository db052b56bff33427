"""Records and outcomes: their schema, their store and their intervals."""
