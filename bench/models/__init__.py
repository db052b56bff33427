"""Architectures, and their shortcuts for scoring candidates."""
