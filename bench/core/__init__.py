"""What all stages share: errors, settings, random streams, progress and the cache."""
