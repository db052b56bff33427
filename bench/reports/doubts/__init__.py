"""What may flatter a figure: what is shown beside it, and when nothing follows from it."""
