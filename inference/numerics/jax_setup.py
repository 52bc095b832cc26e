"""Import this before JAX: float64, one thread a process, and a private cache of compiled programs."""

import os
from contextlib import suppress

# Threads change the last bits of sums, and one process per core is faster anyway.
os.environ.setdefault("PJRT_NPROC", "1")
import jax

from inference.cache import cache_folder
from inference.numerics.compiling import COMPILING

# Some ten thousand programs.
MOST_COMPILED_BYTES = 500_000_000

SETTINGS: dict[str, object] = {
    "jax_enable_x64": True,
    "jax_cpu_enable_async_dispatch": False,
    "jax_persistent_cache_min_compile_time_secs": 0.02,
}
# Where the cache cannot be made, programs are just compiled each time.
with suppress(OSError):
    SETTINGS["jax_compilation_cache_dir"] = str(cache_folder("compiled", MOST_COMPILED_BYTES))
for setting, value in SETTINGS.items():
    jax.config.update(setting, value)  # type: ignore[no-untyped-call]
jax.monitoring.register_scalar_listener(COMPILING.began)
jax.monitoring.register_event_duration_secs_listener(COMPILING.ended)
