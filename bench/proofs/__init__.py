"""What proofs are made of: interval arithmetic, and the enumeration of candidates."""
