"""What proofs are made of: interval arithmetic, the relaxation, and enumeration."""
