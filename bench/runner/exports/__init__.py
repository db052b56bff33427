"""A record's model with its defense, to be used elsewhere."""
