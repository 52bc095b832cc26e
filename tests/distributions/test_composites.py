import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from inference.distributions.batch import leaves, sample_each, with_leaves
from inference.errors import FormulaError

COV = np.array([[2.0, 0.6, 0], [0.6, 1, -0.3], [0, -0.3, 0.5]])


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_table_inversion_is_the_quantile_function(evaluate, rng):
    means = np.array([0, 1e-9, 0.4, 7, 300, 1e5])
    u = np.r_[rng.random((3000, 6)), np.full((1, 6), 1 - 3e-10)]
    expected = stats.poisson.ppf(u, means)
    evaluate("poisson(m)", m=means).table.invert(u)
    assert np.array_equal(u, expected)


def test_nearby_means_share_their_random_numbers(evaluate):
    first, second = (
        evaluate("poisson(a)", a=a).sample(np.random.default_rng(0), (1000,)) for a in (50.0, 50.5)
    )
    assert set(second - first) == {0, 1}


def test_censoring_at_limits(evaluate, rng):
    ours = evaluate("censored(normal(0, 1), low=low, high=2)", low=np.array([-1.0, 0, -np.inf, -1]))
    expected = [stats.norm.logcdf(-1), stats.norm.logcdf(0), stats.norm.logpdf(-3), stats.norm.logsf(2)]
    assert ours.log_density(np.array([-1.0, -5, -3, 2])) == pytest.approx(expected)
    assert np.mean(ours.sample(rng, (10_000, 4))[:, 1] == 0) == pytest.approx(0.5, abs=0.02)
    assert evaluate("censored(poisson(3), high=5)").log_density(5.0) == pytest.approx(
        stats.poisson.logsf(4, 3)
    )
    assert evaluate("binned(censored(normal(0, 1), low=0), [0, 1, inf])") == pytest.approx(
        [0.841344746, 0.158655254]
    )


@pytest.mark.parametrize(("side", "sign"), [("above", 1), ("below", -1)])
def test_flags_and_the_conditional_bootstrap(evaluate, rng, side, sign):
    y, flags = sign * np.arange(1.0, 6), np.array([0.0, 1, 0, 1, 0])
    ours = evaluate(f"censored(normal(a, 1), {side}=flags, recorded=y)", a=sign * 100.0, y=y, flags=flags)
    assert ours.log_density(y) == pytest.approx(np.where(flags, 0, stats.norm.logpdf(y, sign * 100)))
    values, drawn = ours.sample_flagged(rng, (20_000, 5))
    values = sign * values
    assert np.array_equal(drawn[side], values < 50)
    # Kaplan-Meier: a limit is 2 with probability 1/4, 4 with 3/8, and later otherwise.
    assert np.mean(values == 2, axis=0) == pytest.approx([1 / 4, 1, 0, 0, 0], abs=0.015)
    assert np.mean(values == 4, axis=0) == pytest.approx([3 / 8, 0, 1 / 2, 1, 0], abs=0.015)
    batched = [np.stack([leaf] * 7) for leaf in leaves(ours)]
    assert with_leaves(ours, batched, (7, 5)).sample_flagged(rng, (7, 5))[1][side][:, 1].all()


def test_extended_ignores_its_padding(evaluate):
    def log_likelihood(theta, x):
        ours = evaluate(
            "extended(a, normal(c, 1), b, uniform(0, 10))", jnp, **dict(zip("abc", theta, strict=True))
        )
        return ours.log_density(x).sum() + ours.log_count_term()

    x = np.array([4.0, np.nan, 6.5, np.nan])
    value, gradient = jax.jit(jax.value_and_grad(log_likelihood))(np.array([0.0, 3, 5]), x)
    assert value == pytest.approx(2 * np.log(0.3) - 3)
    assert np.asarray(gradient) == pytest.approx([stats.norm.pdf([1, 1.5]).sum() / 0.3 - 1, 2 / 3 - 1, 0])


def test_extended_draws_a_poisson_number_of_events(evaluate, rng):
    def at(a, xp=np):
        return evaluate("extended(a, normal(-20, 1), 6, uniform(0, 1))", xp, a=a)

    draws = at(2.0).sample(rng, (20_000, 1))
    for counts, mean in ((draws < 0).sum(axis=1), 2), ((draws >= 0).sum(axis=1), 6):
        assert (counts.mean(), counts.var()) == pytest.approx((mean, mean), rel=0.05)
    batched = jax.jit(jax.vmap(lambda a: leaves(at(a, jnp))))(np.array([0.0, 1e4]))
    assert (sample_each(at(0.0), batched, rng, (2, 1)) < 0).sum(axis=1) == pytest.approx([0, 1e4], rel=0.05)
    assert np.isnan(evaluate("extended(0, normal(0, 1))").sample(rng, (3, 5))).all()


@pytest.mark.parametrize("covariance", ["cov", "cov * c"])
def test_mvnormal(evaluate, rng, covariance):
    slope, x = np.array([1.0, 2, 3]), rng.normal(size=(4, 3))

    def at(theta, xp=np):
        return evaluate(
            f"mvnormal(a * slope, {covariance})", xp, a=theta[0], c=theta[1], slope=slope, cov=COV
        )

    theta = np.array([0.5, 1.0])
    assert at(theta).log_density(x) == pytest.approx(stats.multivariate_normal(slope / 2, COV).logpdf(x))
    assert np.cov(at(theta).sample(rng, (40_000, 3)).T) == pytest.approx(COV, abs=0.05)

    def derivatives(theta):
        pairs = jax.jacfwd(lambda point: [a for a, _ in at(point, jnp).information()])(theta)
        information = sum(w * g.T @ g for g, (_, w) in zip(pairs, at(theta, jnp).information(), strict=True))
        return jax.grad(lambda point: at(point, jnp).log_density(x[0]))(theta), information

    gradient, information = map(np.asarray, jax.jit(derivatives)(theta))
    residual, precision, varies = x[0] - slope / 2, np.linalg.inv(COV), "c" in covariance.split()
    assert gradient == pytest.approx(
        [slope @ precision @ residual, varies * (residual @ precision @ residual - 3) / 2]
    )
    assert information == pytest.approx(np.diag([slope @ precision @ slope, varies * 1.5]))

    batched = jax.jit(jax.vmap(lambda point: leaves(at(point, jnp))))(np.array([[0.0, 1], [100, 4]]))
    draws = sample_each(at(theta), batched, rng, (2, 5000, 3))
    assert draws[1].mean(axis=0) == pytest.approx(100 * slope, abs=0.2)
    assert draws[1].var(axis=0) == pytest.approx(np.diag(COV) * (4 if varies else 1), rel=0.1)


@pytest.mark.parametrize(
    ("cov", "rows"),
    [
        ([[1, 0, 0], [0, 1, 2], [0, 2, 1]], [2]),
        ([[1, 0.5, 0], [0, 1, 0], [0, 0, 1]], [0, 1]),
        ([[0.1, 0.3, 0], [0.3, 0.9, 0], [0, 0, 1]], [1]),
    ],
)
def test_a_bad_covariance_is_traced_to_its_row(evaluate, cov, rows):
    ours = evaluate("mvnormal(0, cov)", cov=np.array(cov, dtype=float))
    assert np.flatnonzero(~ours.conditions()[0].holds)[: len(rows)].tolist() == rows
    assert ours.log_density(np.zeros(3)) == -np.inf


def test_multinomial(evaluate, rng):
    def at(a, xp=np):
        return evaluate("multinomial([10, 6], [a, 0.7 - a, 0.3, 0])", xp, a=a)

    x, p = np.array([[2.0, 5, 3, 0], [0, 6, 0, 0]]), np.array([0.2, 0.5, 0.3])
    assert at(0.2).log_density(x) == pytest.approx(stats.multinomial([10, 6], p).logpmf(x[:, :3]))
    assert at(0.2).log_density(x[::-1]).tolist() == [-np.inf, -np.inf]
    gradient = jax.jit(jax.grad(lambda a: at(a, jnp).log_density(x).sum()))(0.2)
    assert gradient == pytest.approx(2 / 0.2 - 11 / 0.5)
    assert at(0.2).sample(rng, (20_000, 2, 4)).mean(axis=0)[:, :3] == pytest.approx(
        np.outer([10, 6], p), abs=0.05
    )
    ((_, weights),) = at(0.2).information()
    assert np.sum(weights * np.array([1, 1, 0, 0])) == pytest.approx(16 * (1 / 0.2 + 1 / 0.5))


def test_events_that_are_vectors(evaluate, rng):
    ours = evaluate("extended(30, mvnormal(-20, cov), 10, mvnormal(20, cov))", cov=COV)
    draws = ours.sample(rng, (500, 1, 3))
    assert np.mean(np.all(draws > 0, axis=-1).sum(axis=1)) == pytest.approx(10, abs=0.6)
    x = np.array([[20.0, 20, 20], [np.nan] * 3])
    assert ours.log_density(x) == pytest.approx(
        [np.log(10 * stats.multivariate_normal(cov=COV).pdf([0, 0, 0])), 0]
    )


@pytest.mark.parametrize(
    ("formula", "says"),
    [
        ("truncated(extended(5, normal(0, 1)), 0, 1)", "Put `extended` outermost"),
        ("extended(5, normal([0, 1], 1))", "differ by row"),
        ("mixture(1, poisson(2), 1, normal(0, 1))", "different kinds"),
        ("mixture([1, 2], normal(0, 1), 1, normal([0, 1, 2], 1))", "lengths differ"),
        ("mixture(1, censored(normal(0, 1), above=1))", "Put `censored` outermost"),
        ("truncated(mvnormal(0, diag([1, 1])), 0, 1)", "single values"),
        ("mvnormal([0, 0, 0], diag([1, 1]))", "mean of 3 values and a covariance of 2"),
        ("mvnormal(0, [1, 1])", "square"),
        ("categorical(0.5)", "vector of probabilities"),
    ],
)
def test_refusals(evaluate, formula, says):
    with pytest.raises(FormulaError, match=says):
        evaluate(formula)
