"""The kinds of model that a user brings, each known by the prefix of --model."""
