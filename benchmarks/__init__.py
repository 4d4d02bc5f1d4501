"""armsim beside its peers. `make benchmark` runs them all; `python -m benchmarks.NAME` runs one."""
