"""The published records and their grid files, installed as `bench.leaderboards`."""
