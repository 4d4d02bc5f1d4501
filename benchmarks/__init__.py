"""armsim beside its peers. `make benchmark` runs them all; `python -m benchmarks.NAME` runs one."""

import os

# Lets XLA compile a whole scan as one loop, which makes the JAX peers up to twice as fast.
os.environ.setdefault(
    "XLA_FLAGS", "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=1000000"
)
