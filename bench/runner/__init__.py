"""From flags to specs, and from specs to records."""
