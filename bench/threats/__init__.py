"""What an attacker may do to a text, and what they want."""
