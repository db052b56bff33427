"""Architectures, and victims: models as an attack sees them."""
