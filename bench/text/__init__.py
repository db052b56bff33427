"""Tokens, synonym tables, the threat model, the vocabulary and its vectors."""
