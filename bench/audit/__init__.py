"""Judging records: against a baseline, and against their own evidence."""
