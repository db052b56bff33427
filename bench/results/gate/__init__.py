"""`bench check`: records against a baseline, and against floors."""
