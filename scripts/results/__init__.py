"""The pages in `leaderboards/`, and the README's table, from the records."""
