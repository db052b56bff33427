"""One victim on one split: the referee, the journal of outcomes, and probes."""
