"""The attack API, the engine that answers searches, and the referee."""
