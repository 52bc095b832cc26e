"""How much larger batches are on a GPU, which needs far more work a call than a processor core does."""

from functools import cache

GPU_SCALE = 64


@cache
def batch_scale() -> int:
    import inference.numerics.jax_setup  # noqa: F401

    # isort: split
    import jax

    return GPU_SCALE if jax.default_backend() == "gpu" else 1
