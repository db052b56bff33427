"""Files that bench keeps or fetches: the cache, downloads and pretrained models."""
