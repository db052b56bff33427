"""`bench verify`: records against their own evidence."""
