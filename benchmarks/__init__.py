"""Speed and memory, measured by `make benchmark`."""
