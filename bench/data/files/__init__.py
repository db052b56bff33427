"""Readers of users' files and folders."""
