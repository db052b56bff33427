"""A training loss, an input purifier and an attack, each through the public API alone."""
