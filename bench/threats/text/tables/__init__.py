"""Synonym tables that ship in the package."""
