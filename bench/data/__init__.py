"""Data sets, readers of users' files, and the fixed splits."""
