"""One description of a run, and all that derives from it."""
