"""Models whose information is a diagonal plus a matrix of low rank."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy import optimize, stats

from inference.fit.global_fit import best_fit, space_of
from inference.fit.search.grids import search_positions
from inference.fit.uncertainty import uncertainty_of
from inference.frequentist.statistics.base import tuned_maximiser, tuning_toys
from inference.likelihood.differences import hessians
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.likelihood.sparsity import separable_lines
from inference.model.build import build_model
from inference.model.simulate import Simulator, batch_of
from inference.numerics import linear, low_rank
from inference.numerics.lockstep import in_lockstep
from inference.outputs.load import load_study

BINS, NUISANCES = 4, 24
RNG = np.random.default_rng(5)
SLOPES, BENDS = RNG.normal(0, 0.04, (2, BINS, NUISANCES))
SIGNAL, BACKGROUND, COUNTS = np.array([[0.0, 1, 3, 6], [200, 50, 12, 3], [215, 44, 15, 6]])
MEASURED, TAU = RNG.normal(0, 0.5, NUISANCES), np.array([400.0, 100, 50, 20])


def model_of(parameters, lines, **data):
    data = {name: np.asarray(values).tolist() for name, values in data.items()}
    study = {"parameters": parameters, "model": lines, "data": data, "outputs": {"it": {"kind": "estimate"}}}
    return build_model(load_study(study))


@pytest.fixture(scope="module")
def model():
    return model_of(
        {"mu": {"min": 0}, "a": {"size": NUISANCES}, "g": {"size": BINS, "min": 0}},
        {
            "n": "poisson(mu * s + g * b * exp(slopes @ a + bends @ sqrt(1 + a^2) - bends @ (1 + 0 * a)))",
            "m": "normal(a, 1)",
            "k": "poisson(g * tau)",
        },
        n=COUNTS,
        m=MEASURED,
        k=TAU,
        tau=TAU,
        s=SIGNAL,
        b=BACKGROUND,
        slopes=SLOPES,
        bends=BENDS,
    )


def means(theta):
    mu, a, g = np.split(theta, [1, 1 + NUISANCES])
    return mu * SIGNAL + g * BACKGROUND * np.exp(SLOPES @ a + BENDS @ (np.sqrt(1 + a**2) - 1)), a, g * TAU


def nll(theta, n=COUNTS, m=MEASURED, k=TAU):
    counts, a, tau = means(theta)
    return np.sum(counts - n * np.log(counts)) + np.sum((m - a) ** 2) / 2 + np.sum(tau - k * np.log(tau))


def by_scipy(start, *data):
    bounds = [(0, None), *[(None, None)] * NUISANCES, *[(0.1, None)] * BINS]
    return optimize.minimize(nll, start, data, "SLSQP", "3-point", bounds=bounds, tol=1e-12)


@pytest.mark.parametrize("unconstrained", [0, 1, 3])
def test_steps_agree_with_those_of_the_full_matrices(unconstrained):
    rng = np.random.default_rng(unconstrained)
    matrices, vectors = rng.normal(0, 0.4, (5, 20, 7)), rng.normal(size=(20, 7))
    matrices[0] = rng.uniform(0.01, 1, (20, 7))
    matrices[0, :unconstrained, ::2] = 1e-14
    full = np.stack([np.diag(m[0]) + m[1:].T @ m[1:] for m in np.moveaxis(matrices, -1, 0)], axis=-1)
    assert low_rank.expanded(matrices) == pytest.approx(full)
    assert linear.diagonal(matrices) == pytest.approx(linear.diagonal(full))
    solution, definite = linear.solve_definite(matrices, vectors)
    assert definite.all() and linear.times(full, solution) == pytest.approx(vectors)

    def fall(step):
        return -linear.dot(step, vectors + linear.times(full, step) / 2)

    step, best = (linear.within_radius(each, vectors, np.full(7, 2.0)) for each in (matrices, full))
    assert (np.linalg.norm(step, axis=0) < 2 + 1e-9).all() and (fall(step) > 0.95 * fall(best)).all()


@pytest.mark.parametrize(
    ("line", "is_separable"),
    [
        ("normal(a, 1)", True),
        ("normal(exp(a) * x, 1 + a^2)", True),
        ("normal(a[::-1], 1)", True),
        ("normal(c * x, 1)", True),
        ("normal(a + held, 1)", True),
        ("normal(a, c)", False),
        ("normal(a + a[::-1], 1)", False),
        ("normal(cumsum(a), 1)", False),
        ("normal(a - mean(a), 1)", False),
    ],
)
def test_which_lines_add_only_to_the_diagonal(line, is_separable):
    parameters = {"a": {"size": 4}, "c": {"min": 0}, "held": {"fixed": 1}}
    lines = {"y": line, "z": "normal(a + c + held + x, 1)"}
    found = separable_lines(model_of(parameters, lines, y=SIGNAL, z=SIGNAL, x=TAU).formulas)
    assert set(found) == ({"y"} if is_separable else set())


def test_the_gradient_and_the_information(model):
    likelihood = Likelihood(model)
    assert likelihood.low_rank.rank == BINS
    theta = np.r_[0.7, MEASURED[::-1], 1.1, 0.9, 1.0, 1.2]
    objective = BatchedNLL(likelihood, batch_of(model.data), same(1)).objective("information")
    _, gradient, information = (part[..., 0] for part in objective(theta[:, None], same(1)))
    steps, variances = 1e-5 * np.eye(len(theta)), np.r_[means(theta)[0], np.ones(NUISANCES), means(theta)[2]]
    slopes = np.array([np.hstack(means(theta + h)) - np.hstack(means(theta - h)) for h in steps]) / 2e-5
    assert gradient == pytest.approx([(nll(theta + h) - nll(theta - h)) / 2e-5 for h in steps], abs=1e-6)
    assert information == pytest.approx(slopes / variances @ slopes.T, abs=1e-6)


def test_toys_reach_their_maxima_in_a_few_steps_on_and_off_a_limit(model):
    best = best_fit(model)
    assert best.theta == pytest.approx(by_scipy(np.r_[1, MEASURED, np.ones(BINS)]).x, abs=1e-4)
    truth = np.r_[0.0, best.theta[1:]]
    toys = Simulator(model, truth).draw(np.random.default_rng(1), 200)
    evaluations = best.fitter.likelihood.evaluations
    evaluations.clear()
    fits = best.fitter.fit(toys, truth[:, None], best.space)
    assert fits.converged.all() and stats.binomtest(int((fits.theta[0] == 0).sum()), 200).pvalue > 1e-3
    assert evaluations.total() < 200 * 6
    for toy in range(6):
        data = [toys[name][toy] for name in "nmk"]
        assert nll(fits.theta[:, toy], *data) == pytest.approx(by_scipy(truth, *data).fun, abs=3e-5)


def test_errors_from_differences_of_the_gradient(model):
    theta, steps = (best := best_fit(model)).theta, 1e-3 * np.eye(1 + NUISANCES + BINS)
    signs = [(1, 1), (1, -1), (-1, 1), (-1, -1)]
    bends = [[sum(i * j * nll(theta + i * a + j * b) for i, j in signs) for a in steps] for b in steps]
    factor = uncertainty_of(best).factor
    assert factor @ factor.T == pytest.approx(np.linalg.inv(np.array(bends) / 4e-6), abs=2e-5)


def test_differences_are_refused_at_a_kink():
    def hessians_at(x):
        thetas = np.full((2, 1), x)
        return hessians(lambda at, _: at + np.sign(at), thetas, thetas + np.sign(thetas), np.ones((2, 1)))

    assert hessians_at(0.5)[..., 0] == pytest.approx(np.eye(2))
    assert hessians_at(1e-5) is None


def test_a_constrained_parameter_with_two_maxima_among_many():
    """From its measured value, the slope leads to the lower one."""
    model = model_of(
        {"a": {"size": NUISANCES}},
        {"n": "normal(slopes @ a + vector(a[0]^2 + 0.2 * a[0], a[0], 0, 0), sigma)", "m": "normal(a, 1)"},
        n=[1.5, -1.0, 0, 0],
        m=np.zeros(NUISANCES),
        slopes=SLOPES / 10,
        sigma=[0.1, 1, 1, 1],
    )
    assert best_fit(model).theta[0] == pytest.approx(-1.32, abs=0.02)


def test_a_position_is_found_behind_any_number_of_parameters():
    parameters = {f"c{i}": {"min": -5, "max": 5} for i in range(70)} | {"s": {"min": 0}}
    mean = " + ".join(f"c{i} * cos({i} * x)" for i in range(70)) + " + s * exp(-(x - m)^2)"
    x = np.linspace(0, 9, 90)
    model = model_of(parameters | {"m": {"min": 1, "max": 8}}, {"y": f"normal({mean}, 1)"}, x=x, y=x)
    assert search_positions(model, space_of(model)).tolist() == [71]


def test_toys_try_the_other_side_of_a_one_sided_systematic():
    lines = {"n": "normal(slopes @ a + a[0]^2, 0.2)", "m": "normal(a, 1)"}
    model = model_of({"a": {"size": NUISANCES}}, lines, n=[1.0], m=np.zeros(NUISANCES), slopes=SLOPES[:1] * 0)
    truth, rng = np.r_[1.0, np.zeros(NUISANCES - 1)], np.random.default_rng(0)
    maximiser = tuned_maximiser(model, truth[:, None], tuning_toys(model, truth, rng))
    toys = Simulator(model, truth).draw(rng, 200)
    assert maximiser.flips.elements.tolist() == [0] and not maximiser.starts.size
    # The counts do not tell the sides apart, so the measurement does.
    sides = np.sign(maximiser(toys, [truth[:, None]]).theta[0])
    assert np.mean(sides == np.sign(toys["m"][:, 0])) > 0.98 > 0.9 > np.mean(sides > 0)


def test_of_effects_on_bins_of_their_own_only_the_one_sided_is_tried_on_its_other_side():
    lines = {"n": "poisson(100 * exp(0.1 * where(is_even, abs(a), a)))", "m": "normal(a, 1)"}
    data = {"n": np.full(NUISANCES, 100), "m": np.zeros(NUISANCES), "is_even": np.eye(NUISANCES)[2]}
    model, truth = model_of({"a": {"size": NUISANCES}}, lines, **data), np.full(NUISANCES, 0.1)
    toys = tuning_toys(model, truth, np.random.default_rng(0))
    assert tuned_maximiser(model, truth[:, None], toys).flips.elements.tolist() == [2]


def test_toys_find_a_steep_side_from_a_flat_one():
    lines = {"n": "normal(slopes @ a + 3 * max(a[0], 0), 1)", "m": "normal(a, 1)"}
    slopes = np.r_[0, np.full(NUISANCES - 1, 0.1)][None]
    model = model_of({"a": {"size": NUISANCES}}, lines, n=[2.0], m=np.zeros(NUISANCES), slopes=slopes)
    start, rng = np.r_[-0.5, np.zeros(NUISANCES - 1)], np.random.default_rng(0)
    maximiser = tuned_maximiser(model, start[:, None], tuning_toys(model, start, rng))
    toys = {"n": rng.normal(3, 1, (300, 1)), "m": start + rng.normal(0, 0.1, (300, NUISANCES))}
    # With the others profiled out, each side is a least-squares problem in a[0] alone.
    excess, m, variance = toys["n"][:, 0] - toys["m"] @ slopes[0], toys["m"][:, 0], 1 + np.sum(slopes**2)
    steep = (excess - 3 * m) ** 2 / (variance + 9)
    is_steep = (m * variance + 3 * excess > 0) & (steep < excess**2 / variance - 0.1)
    found = replace(maximiser, starts=maximiser.starts[:, :0])(toys, [start[:, None]]).theta[0]
    assert is_steep.sum() > 200 and np.mean(found[is_steep] > 0) > 0.98


def test_a_sweep_point_has_the_same_bits_in_any_batch(model):
    def fit(counts, found):
        own = replace(model, data={**model.data, "n": counts}, is_pooled=True)
        found[counts.tobytes()] = best_fit(own, for_toys=False).modes.theta.tobytes()

    every, alone, jointly = np.random.default_rng(3).poisson(COUNTS, (5, BINS)) * 1.0, {}, {}
    in_lockstep(partial(fit, counts, jointly) for counts in every)
    for counts in every:
        fit(counts, alone)
    assert jointly == alone
