"""One step of an explicit method, and of an implicit one. Their stages are a loop, which compiles quickly."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import inference.numerics.jax_setup  # noqa: F401

# isort: split
import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from scipy.integrate import DOP853

from inference.arrays import Array, Floats

__all__ = ["Rates", "Step", "explicit_step", "implicit_step", "jax", "jnp", "lax", "weighted"]

Rates: TypeAlias = Callable[[Array, Array], Array]


class Step(NamedTuple):
    y: Array
    # Estimates of its error, (estimates, states, lanes), the best first.
    errors: Array
    # Between two points at one time: the change of the states, and that of their rates times the step.
    apart: Array
    bend: Array


def triangle(*rows: list[float]) -> Floats:
    return np.array([[*row, *[0.0] * (len(rows) - len(row))] for row in ([], *rows)])


# A last stage at the new point serves the test of stiffness.
EXPLICIT_A = triangle(*(list(row[:i]) for i, row in enumerate(DOP853.A) if i), list(DOP853.B))
EXPLICIT_TIMES = np.r_[DOP853.C, 1.0]

# Rodas5P (Steinebach 2023), in the form of Hairer and Wanner's equation IV.7.25.
GAMMA = 0.21193756319429014
LAST_A = [
    -7.502846399306121,
    2.561846144803919,
    -11.627539656261098,
    -0.18268767659942256,
    0.030198172008377946,
]
IMPLICIT_A = triangle(
    [3.0],
    [2.849394379747939, 0.45842242204463923],
    [-6.954028509809101, 2.489845061869568, -10.358996098473584],
    [2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641],
    LAST_A,
    [*LAST_A, 1.0],
    [*LAST_A, 1.0, 1.0],
)
IMPLICIT_C = triangle(
    [-14.155112264123755],
    [-17.97296035885952, -2.859693295451294],
    [147.12150275711716, -1.41221402718213, 71.68940251302358],
    [165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306],
    [24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125, -0.6610691825249471],
    [30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783, -19.097331116725623,
     -28.087943162872662],
    [37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047, -40.06618937091002,
     -54.66780262877968, -9.48861652309627],
)  # fmt: skip
IMPLICIT_TIMES = np.array(
    [0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1]
)
IMPLICIT_D = np.array(
    [GAMMA, -2 * GAMMA, -0.3384627126235924, 1.8046452872882734, 2.325825639765069, 0, 0, 0]
)


def weighted(weights: Array, stages: Array) -> Array:
    """Term by term, which XLA makes one vectorised loop."""
    return sum(weights[j] * stages[j] for j in range(1, len(weights))) + weights[0] * stages[0]


def in_stages(
    stage: Callable[..., tuple[Array, Array]], y: Array, *tables: Floats
) -> tuple[Array, Array, Array]:
    """The last stage's point, the stages before it, and itself.

    `stage` takes the earlier stages and a row of each table, and gives its point and its value.
    """

    def advance(carry: tuple[Array, Array, Array], rows: Any) -> Any:
        # Stored a turn late, since XLA does not vectorise what it computes into a slice.
        earlier = lax.dynamic_update_index_in_dim(
            carry[1], carry[2], rows[0], 0, allow_negative_indices=False
        )
        point, value = stage(earlier, *rows[1:])
        return (point, earlier, value), None

    places, zeros = (
        np.maximum(np.arange(len(tables[0])) - 1, 0),
        jnp.broadcast_to(0 * y, (len(tables[0]) - 1, *y.shape)),
    )
    found: tuple[Array, Array, Array] = lax.scan(advance, (y, zeros, zeros[0]), (places, *tables))[0]
    return found


def explicit_step(rates: Rates, t: Array, y: Array, dt: Array) -> Step:
    """Dormand and Prince's method of order 8, with its estimates of orders 5 and 3."""

    def stage(earlier: Array, a: Array, time: Array) -> tuple[Array, Array]:
        point = y + weighted(a, earlier)
        return point, dt * rates(t + time * dt, point)

    new, *stages = in_stages(stage, y, EXPLICIT_A, EXPLICIT_TIMES)
    earlier, last = lax.stop_gradient(stages)
    # The last two stages are at one time (Hairer and Wanner 1996, IV.2).
    apart = weighted(EXPLICIT_A[-1] - EXPLICIT_A[-2], earlier)
    errors = jnp.stack([weighted(weights[:-1], earlier) for weights in (DOP853.E5, DOP853.E3)])
    return Step(new, errors, apart, last - earlier[-1])


def implicit_step(rates: Rates, t: Array, y: Array, dt: Array) -> Step:
    """A Rosenbrock method of order 5: L-stable, with one matrix to invert and no iteration."""
    unit = np.eye(len(y) + 1)[..., None]

    def along(direction: Array) -> Array:
        direction = jnp.broadcast_to(direction, (len(y) + 1, len(t)))
        return jax.jvp(rates, (t, y), (direction[-1], direction[:-1]))[1]

    # Matrices are (columns, rows, lanes).
    slopes = dt * jax.vmap(along)(unit)
    matrix, drift = unit[:-1, :-1] / GAMMA - slopes[:-1], dt * slopes[-1]
    inverse = inverted(lax.stop_gradient(matrix))

    def stage(earlier: Array, a: Array, c: Array, d: Array, time: Array) -> tuple[Array, Array]:
        point = y + weighted(a, earlier)
        return point, solved(
            matrix, inverse, dt * rates(t + time * dt, point) + weighted(c, earlier) + d * drift
        )

    point, _, last = in_stages(stage, y, IMPLICIT_A, IMPLICIT_C, IMPLICIT_D, IMPLICIT_TIMES)
    return Step(point + last, lax.stop_gradient(last[None]), *jnp.zeros((2, *y.shape)))


def inverted(matrix: Array) -> Array:
    """By Gauss and Jordan, without pivoting: a small pivot spoils the step, and a shorter one has none."""
    unit = jnp.eye(len(matrix))[..., None]

    def eliminate(k: Array, found: Array) -> Array:
        here = unit[k]
        row = jnp.where(here == 1, 1.0, found[k]) / found[k, k]
        others = jnp.where(here == 1, 0.0, found) - found[:, k, None] * row
        return jnp.where(here[:, None] == 1, row, others)

    return lax.fori_loop(0, len(matrix), eliminate, matrix)


@jax.custom_jvp
def solved(matrix: Array, inverse: Array, vector: Array) -> Array:
    """As a loop over the columns, lest XLA work out the vector anew for each row."""

    def add(total: Array, pair: tuple[Array, Array]) -> tuple[Array, None]:
        return total + pair[0] * pair[1], None

    return lax.scan(add, vector[0] * inverse[0], (vector[1:], inverse[1:]))[0]


@solved.defjvp
def solved_slope(primals: tuple[Array, ...], tangents: tuple[Array, ...]) -> tuple[Array, Array]:
    matrix, inverse, _ = primals
    x = solved(*primals)
    return x, solved(matrix, inverse, tangents[2] - weighted(x, tangents[0]))
