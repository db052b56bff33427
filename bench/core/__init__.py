"""What all stages share: errors, settings, versions, random streams and progress."""
