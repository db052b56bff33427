"""Running cells on a Dask cluster."""
