"""Records and outcomes, laid out for people."""
