"""Many tasks, each in a fresh copy of its repository, on Dask."""
