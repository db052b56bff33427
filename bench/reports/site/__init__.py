"""HTML: the board as a static site, and a report as a single page."""
