"""JAX, set up, and able to take Formulas as the argument of a jitted function."""

from typing import TypeVar

import inference.numerics.jax_setup  # noqa: F401

# isort: split
import jax
import jax.numpy as jnp

from inference.model.formulas import Formulas

__all__ = ["jax", "jnp", "on_device"]

jax.tree_util.register_dataclass(Formulas, data_fields=["constants"], meta_fields=["program"])

Tree = TypeVar("Tree")


def on_device(arrays: Tree) -> Tree:
    """Copies constants once, rather than at every call."""
    placed: Tree = jax.device_put(arrays)
    return placed
