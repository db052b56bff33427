"""What an attacker may do to a text."""
