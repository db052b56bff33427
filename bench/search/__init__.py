"""The bases of attacks, and the engine that answers their requests."""
