"""Tokens, edits, synonym tables, vocabularies and word vectors."""
