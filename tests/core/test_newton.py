import numpy as np
import pytest
from scipy.optimize import lsq_linear, rosen, rosen_der, rosen_hess

from inference.numerics import simplex
from inference.numerics.linear import solve_definite
from inference.numerics.newton import minimise
from inference.numerics.roots import Crossing, last_inside


def unbounded(shape):
    return np.full(shape, -np.inf), np.full(shape, np.inf)


@pytest.mark.parametrize("unit", [1e-20, 1.0, 1e30])
def test_rosenbrock_in_any_units(unit):
    units = np.array([unit, 1.0])

    def objective(x, members):
        parts = [
            (rosen(p), rosen_der(p) / units, rosen_hess(p) / np.outer(units, units)) for p in x.T / units
        ]
        return tuple(np.stack(part, axis=-1) for part in zip(*parts, strict=True))

    start = np.random.default_rng(0).normal(0, 2, (2, 20)) * units[:, None]
    found = minimise(objective, start, *unbounded(start.shape), 1e-14, 200)
    assert found.converged.all()
    assert found.x / units[:, None] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize("size", [2, 5, 15])
def test_bounded_least_squares_against_scipy(size):
    rng = np.random.default_rng(size)
    design = rng.normal(size=(30, size)) + 2 * rng.normal(size=(30, 1))
    targets = 3 * rng.normal(size=(30, 40))

    def objective(x, members):
        residuals = design @ x - targets[:, members]
        return (
            (residuals**2).sum(axis=0) / 2,
            design.T @ residuals,
            np.repeat((design.T @ design)[..., None], len(members), -1),
        )

    lower, upper = np.zeros((size, 40)), np.full((size, 40), 0.5)
    found = minimise(objective, lower + 0.25, lower, upper, 1e-14, 100)
    right = [lsq_linear(design, target, (0, 0.5), method="bvls").x for target in targets.T]
    assert found.converged.all()
    assert pytest.approx(np.array(right), abs=1e-6) == found.x.T


def test_a_saddle_is_left():
    def objective(x, members):
        return (x[0] ** 2 - 1) ** 2, 4 * x * (x**2 - 1), (12 * x**2 - 4)[None]

    found = minimise(objective, np.zeros((1, 1)), np.zeros((1, 1)), np.full((1, 1), np.inf), 1e-12, 50)
    assert found.x[0, 0] == pytest.approx(1, abs=1e-6)


def test_a_function_without_a_minimum_does_not_converge():
    def objective(x, members):
        return np.log(x[0]), 1 / x, (2 / x**2)[None]

    assert not minimise(
        objective, np.ones((1, 1)), np.zeros((1, 1)), np.full((1, 1), np.inf), 1e-6, 100
    ).converged[0]


@pytest.mark.parametrize("size", [3, 20])
def test_indefinite_matrices_are_told_apart(size):
    rng = np.random.default_rng(0)
    roots = rng.normal(size=(50, size, size))
    matrices = roots @ roots.transpose(0, 2, 1) + np.where(np.arange(50) % 2, 1, -size)[
        :, None, None
    ] * np.eye(size)
    vectors = rng.normal(size=(size, 50))
    solution, definite = solve_definite(np.moveaxis(matrices, 0, -1), vectors)
    assert (definite == (np.linalg.eigvalsh(matrices)[:, 0] > 0)).all()
    assert solution.T[definite] == pytest.approx(
        np.linalg.solve(matrices, vectors.T[..., None])[definite, :, 0]
    )


def test_the_simplex_finds_a_kink():
    centres = np.random.default_rng(1).normal(size=(3, 10))
    x, converged = simplex.search(
        lambda x, m: np.abs(x - centres[:, m]).sum(axis=0), np.zeros((3, 10)), np.ones((3, 10)), 1e-9
    )
    assert converged.all()
    assert x == pytest.approx(centres, abs=1e-7)


@pytest.mark.parametrize("root", [1e-9, 3.0, 1e9])
def test_a_crossing_is_found_at_any_scale(root):
    crossing = Crossing(lambda x: np.log(root / x), 1)
    inside, outside = crossing.bracket(1.0, 0.1, 1e-12, np.inf)
    assert crossing.root(*crossing.narrow(inside, outside, 1e-9 * root)) == pytest.approx(root, rel=1e-8)


def test_the_last_of_several_steps():
    assert last_inside(
        lambda x: np.where((x < 1) | ((x > 2) & (x < 2.5)), 1, -1), 0, 4, 20, 1e-9
    ) == pytest.approx(2.5)


@pytest.mark.parametrize("size", [2, 5, 8])
@pytest.mark.parametrize("manner", [{}, {"quorum": 0.4, "hasty": True}, {"quorum": 0.5, "wary": True}])
def test_each_group_fares_to_the_last_bit_as_it_would_alone(size, manner):
    def wells(x, members):
        """Double wells in a ring, each coupled to the next."""
        after, before, shift = np.roll(x, -1, 0), np.roll(x, 1, 0), np.roll(np.eye(size), 1, 0)
        curvature = np.eye(size)[..., None] * (3 * x * x - 1) + 0.3 * (shift + shift.T)[..., None]
        terms = x * x * (x * x / 4 - 0.5) + 0.3 * x * after
        return sum(terms), x * x * x - x + 0.3 * (after + before), curvature

    groups = np.repeat(np.arange(6), [1, 3, 16, 1, 7, 2])
    starts = np.random.default_rng(size).normal(0, 2, (size, len(groups)))
    lower, upper = np.full(starts.shape, -0.9), np.full(starts.shape, 4.0)
    together = minimise(wells, starts, lower, upper, 1e-12, 30, groups=groups, **manner)
    assert together.converged.any()
    for group in range(6):
        own = groups == group
        alone = minimise(wells, starts[:, own], lower[:, own], upper[:, own], 1e-12, 30, **manner)
        assert (alone.x == together.x[:, own]).all() and (alone.converged == together.converged[own]).all()
