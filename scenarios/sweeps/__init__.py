"""An experiment file run over a grid of its keys, on local cores or a Dask cluster."""
