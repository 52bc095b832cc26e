import math

import numpy as np
import pytest
from pytest import approx
from scipy import optimize, stats

import inference

LINE = """
data: {x: [1, 2, 3, 4], y: [2.1, 3.9, 6.2, 7.8]}
parameters: {a: , b: }
model: {y: "normal(a + b * x, 0.2)"}
"""


def study(model, parameters, **more):
    return {"parameters": parameters, "model": model, **more}


def test_a_line_against_its_closed_form(analyse):
    found = analyse(LINE, kind="estimate")
    assert (found("estimate", "b"), found("error", "b")) == approx((1.94, 0.2 / math.sqrt(5)))
    assert found("correlation", "a,b") == approx(-2.5 / math.sqrt(7.5))
    log_likelihood = stats.norm.logpdf([2.1, 3.9, 6.2, 7.8], 0.15 + 1.94 * np.arange(1, 5), 0.2).sum()
    assert (found("log_likelihood"), found("aic"), found("bic")) == approx(
        [log_likelihood, 4 - 2 * log_likelihood, 2 * math.log(4) - 2 * log_likelihood]
    )


@pytest.mark.parametrize(
    ("errors", "divisor"), [(None, 2), ("least_squares", 2), ("hessian", 4), ("fisher", 4)]
)
def test_errors_with_a_fitted_scale(analyse, errors, divisor):
    fitted = study({"y": "normal(a + b * x, sigma)"}, {"a": None, "b": None, "sigma": {"min": 0}})
    found = analyse(
        fitted,
        {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]},
        kind="estimate",
        **({"errors": errors} if errors else {}),
    )
    assert found("error", "b") == approx(math.sqrt(0.082 / divisor / 5))


def test_bootstrap_errors(analyse):
    found = analyse(LINE, kind="estimate", errors="bootstrap")
    assert found.near(0.2 / math.sqrt(5), "error", "b") and found.near(
        -2.5 / math.sqrt(7.5), "correlation", "a,b"
    )


def test_map_is_the_mode_as_declared(analyse):
    decay = study(
        {"x": "exponential(scale=scale)"}, {"scale": {"min": 0}}, priors={"scale": "density(1 / scale^2)"}
    )
    assert analyse(decay, {"x": [1, 2, 4]}, kind="estimate", method="map")("estimate") == approx(1.4)


@pytest.mark.parametrize("seed", range(3))
def test_neither_row_order_nor_units_matter(analyse, seed):
    rng = np.random.default_rng(seed)
    t = np.linspace(0, 5, 30)
    y = rng.normal(4 * np.exp(-t / 1.5) + 1, 0.1)
    decay = study({"y": "normal(a * exp(-t / tau) + c, error)"}, {"a": None, "tau": {"min": 0}, "c": None})
    plain = analyse(decay, {"t": t, "y": y, "error": 0.1}, kind="estimate")
    order, (u, v) = rng.permutation(30), 10.0 ** rng.uniform(-20, 20, 2)
    scaled = analyse(decay, {"t": u * t[order], "y": v * y[order], "error": 0.1 * v}, kind="estimate")
    for name, unit in {"a": v, "tau": u, "c": v}.items():
        assert [scaled(q, name) / unit for q in ("estimate", "error")] == approx(
            [plain(q, name) for q in ("estimate", "error")]
        )


@pytest.mark.parametrize("offset", [1.7e9, 1.7e12])
def test_timestamps_as_x(analyse, offset):
    found = analyse(LINE, {"x": offset + np.arange(4)}, kind="estimate")
    assert (found("estimate", "b"), found("error", "b")) == approx((1.94, 0.2 / math.sqrt(5)), rel=1e-3)


def test_julian_dates_with_latent_values(analyse):
    rng = np.random.default_rng(0)
    x, y = np.arange(20.0), rng.normal(np.arange(20.0), 2)
    hidden = study(
        {"u": "normal(0, tau)", "y": "normal(a + b * x + u, 1)"},
        {"a": None, "b": None, "tau": {"min": 0}, "u": {"size": 20}},
    )
    near, far = (analyse(hidden, {"x": x + offset, "y": y}, kind="estimate") for offset in (0, 2.45e6))
    for name in ("b", "tau"):
        assert (far("estimate", name), far("error", name)) == approx(
            (near("estimate", name), near("error", name)), rel=2e-3
        )


@pytest.mark.parametrize("total", ["a + b", "a * b"])
def test_only_a_combination_is_determined(analyse, total):
    both = study({"y": "normal(total * x, 0.2)"}, {"a": None, "b": None}, define={"total": total})
    found = analyse(both, {"x": [1, 2, 3, 4], "y": [2.1, 3.9, 6.2, 7.8]}, kind="estimate", of=["a", "total"])
    assert found.row("estimate", "a").status == "unidentified" and found("error", "a") is None
    assert (found("estimate", "total"), found("error", "total")) == approx((1.99, 0.2 / math.sqrt(30)))


def test_a_limit_that_the_model_implies(analyse):
    found = analyse(
        study({"n": "poisson(a + b * x)"}, {"a": None, "b": None}),
        {"n": [0, 1, 8], "x": [0, 1, 2]},
        kind="estimate",
    )
    assert (found("estimate", "a"), found("estimate", "b")) == approx((0, 3), abs=1e-6)
    assert found.row("error", "a").status == "boundary" and found("error", "a") is None


def test_the_end_of_a_support(analyse):
    found = analyse(
        study({"x": "uniform(0, top)"}, {"top": {"min": 0}}), {"x": [0.3, 1.7, 0.9]}, kind="estimate"
    )
    assert found("estimate") == approx(1.7) and found.row("error").status == "boundary"


def test_a_rate_that_only_approaches_zero(analyse):
    censored = study({"t": "censored(exponential(rate=r), high=5)"}, {"r": {"min": 0}})
    found = analyse(censored, {"t": [5, 5, 5]}, kind="estimate")
    assert found("estimate") == approx(0, abs=1e-8) and found.row("error").status == "boundary"


def test_a_kink(analyse):
    found = analyse(
        study({"x": "laplace(mu, 1)"}, {"mu": None}), {"x": [0.1, 0.7, 1.1, 4.0, 9.0]}, kind="estimate"
    )
    assert (found("estimate"), found("error")) == approx((1.1, 1 / math.sqrt(5)))


def test_separated_outcomes(analyse):
    logistic = study({"y": "bernoulli(logistic(a + b * x))"}, {"a": None, "b": None})
    found = analyse(logistic, {"x": [1, 2, 3, 4], "y": [0, 0, 1, 1]}, kind="estimate")
    assert {(row.status, row.value) for row in found.all("estimate")} == {("unidentified", None)}


@pytest.mark.parametrize("y", [[2, 2, 2], [0.3, 0.6, 0.9]])
def test_a_perfect_fit_has_no_maximum(analyse, y):
    exact = study({"y": "normal(a + b * x, sigma)"}, {"a": None, "b": None, "sigma": {"min": 0}})
    rows = analyse(exact, {"x": [1, 2, 3], "y": y}, kind="estimate").rows
    assert {row.status for row in rows} == {"failed"} and "sigma" in rows[0].note


def test_mirror_images_are_reported(analyse):
    found = analyse(study({"y": "normal(t^2, 0.2)"}, {"t": None}), {"y": 4}, kind="estimate")
    assert found("estimate") == approx(2) and found.row("estimate").status == "multimodal"


def test_a_narrow_peak_in_a_wide_range(analyse):
    x = np.arange(1000.0)
    n = np.random.default_rng(0).poisson(20 + 30 * np.exp(-0.5 * ((x - 731.4) / 1.5) ** 2))
    peak = study(
        {"n": "poisson(b + s * exp(-0.5 * ((x - m) / 1.5)^2))"},
        {"b": {"min": 0}, "s": {"min": 0}, "m": {"min": 0, "max": 999}},
    )
    assert analyse(peak, {"x": x, "n": n}, kind="estimate")("estimate", "m") == approx(731.4, abs=1)


def test_integers_are_searched(analyse):
    counts = np.array([16, 18, 22, 25, 27])
    trials = study({"k": "binomial(n, p)"}, {"n": {"min": 1, "integer": True}, "p": {"min": 0, "max": 1}})
    right = max(range(27, 2000), key=lambda n: stats.binom.logpmf(counts, n, counts.mean() / n).sum())
    assert analyse(trials, {"k": counts}, kind="estimate")("estimate", "n") == right


def test_ordered_parameters_pool_what_is_out_of_order(analyse):
    rising = study({"y": "normal(mu, 1)"}, {"mu": {"size": 3, "ordered": True}})
    found = analyse(rising, {"y": [1, 4, 3]}, kind="estimate")
    assert [row.value for row in found.all("estimate")] == approx([1, 3.5, 3.5], abs=1e-6)


def test_a_mixture_is_not_fitted_to_one_point(analyse):
    rng = np.random.default_rng(2)
    x = np.r_[rng.normal(0, 1, 60), rng.normal(5, 0.5, 40)]
    parameters = {"f": {"min": 0, "max": 1}, "mu": {"size": 2, "ordered": True}, "w": {"size": 2, "min": 0}}
    found = analyse(
        study({"x": "mixture(f, normal(mu[0], w[0]), 1 - f, normal(mu[1], w[1]))"}, parameters),
        {"x": x},
        kind="estimate",
    )
    assert (found("estimate", "f"), found("estimate", "mu[1]")) == approx((0.6, x[60:].mean()), abs=0.01)


def test_many_rows_in_pieces_match_a_direct_fit(analyse):
    rng = np.random.default_rng(0)
    x = np.sort(rng.uniform(0, 3, 70_001))
    n = rng.poisson(2 + 5 * np.exp(-x / 0.7))
    decay = study(
        {"n": "poisson(b + a * exp(-x / tau))", "side": "normal(b, 0.01)"},
        {"a": None, "b": None, "tau": {"min": 0}},
    )
    found = analyse(decay, {"x": x, "n": n, "side": 2.02}, kind="estimate")

    def cost(p):
        return -stats.poisson.logpmf(n, p[1] + p[0] * np.exp(-x / p[2])).sum() - stats.norm.logpdf(
            2.02, p[1], 0.01
        )

    ours = np.array([row.value for row in found.all("estimate")])
    errors = np.array([row.value for row in found.all("error")])
    assert found("log_likelihood") == approx(-cost(ours), abs=1e-6)
    assert optimize.approx_fprime(ours, cost, 1e-4 * errors) * errors == approx(0, abs=0.01)
    steps = np.diag(errors)
    hessian = (
        np.array(
            [
                [
                    cost(ours + u + v) - cost(ours + u - v) - cost(ours - u + v) + cost(ours - u - v)
                    for u in steps
                ]
                for v in steps
            ]
        )
        / 4
    )
    assert np.diag(np.linalg.inv(hessian)) == approx(1, abs=0.01)


def test_a_small_peak_among_many_events(analyse):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 10, 200_000), rng.normal(7.3, 0.05, 600)]
    peak = study(
        {"x": "extended(s, normal(m, 0.05), b, uniform(0, 10))"},
        {"s": {"min": 0}, "b": {"min": 0}, "m": {"min": 1, "max": 9}},
    )
    found = analyse(peak, {"x": x}, kind="estimate")
    assert found("estimate", "m") == approx(7.3, abs=0.03)
    assert found("estimate", "s") + found("estimate", "b") == approx(len(x))


def test_each_hypothesis_has_its_own_rows(analyse):
    found = analyse(LINE, kind="estimate", of="b", under=["full", {"a": 0}])
    assert [(row.under, row.value) for row in found.all("estimate")] == [
        ("full", approx(1.94)),
        ("a=0", approx(1.99)),
    ]


def test_a_corner_of_the_support_leaves_other_parameters_right(analyse):
    both = study({"y": "exponential(rate=r)", "z": "uniform(a, b)"}, {"r": {"min": 0}, "a": None, "b": None})
    found = analyse(both, {"y": [1, 2], "z": [1.5, 3, 2.2]}, kind="estimate")
    assert [row.value for row in found.all("estimate")] == approx([2 / 3, 1.5, 3])


def test_shares_that_must_not_pass_one(analyse):
    shares = study({"n": "multinomial(10, [a, b, 1 - a - b])"}, {"a": {"min": 0}, "b": {"min": 0}})
    rows = analyse(shares, {"n": [3, 7, 0]}, kind="estimate").all("estimate")
    assert [(row.value, row.status) for row in rows] == [(approx(0.3), "boundary"), (approx(0.7), "boundary")]


def test_a_shape_that_runs_off_leaves_the_mean_its_error(analyse):
    counts = study({"n": "negative_binomial(mean, k)"}, {"mean": {"min": 0}, "k": {"min": 0}})
    found = analyse(counts, {"n": [3, 4, 3, 4, 5, 3]}, kind="estimate")
    assert found.row("estimate", "k").status == "unidentified"
    assert found("error", "mean") == approx(math.sqrt(22 / 36), rel=1e-3)


def test_a_threshold_between_two_rows(analyse):
    x = np.arange(40.0)
    step = study(
        {"y": "normal(where(x < edge, a, b), 0.2)"}, {"edge": {"min": 0, "max": 39}, "a": None, "b": None}
    )
    found = analyse(step, {"x": x, "y": np.random.default_rng(0).normal(x > 26, 0.2)}, kind="estimate")
    assert 26 < found("estimate", "edge") <= 27 and found("error", "edge") is None


def test_a_peak_of_many_shape_parameters_needs_no_start(analyse):
    rng = np.random.default_rng(0)
    mass = np.r_[
        stats.crystalball.rvs(1.3, 4, 3.097, 0.02, size=500, random_state=rng),
        2.6 + rng.exponential(0.5, 700),
    ]
    peak, falling = "crystal_ball(mu, w, alpha, 4)", "exponential(rate=k)"
    line = f"extended(s, truncated({peak}, 2.6, 3.4), b, truncated({falling}, 2.6, 3.4))"
    parameters = {"mu": None, **{name: {"min": 0} for name in ("s", "b", "w", "alpha", "k")}}
    found = analyse(
        study({"mass": line}, parameters), {"mass": mass[(mass > 2.6) & (mass < 3.4)]}, kind="estimate"
    )
    assert (found("estimate", "mu"), found("estimate", "w")) == approx((3.097, 0.02), abs=0.004)


@pytest.mark.parametrize("seed", [13, 14, 20, 35])
def test_a_maximum_past_a_pole_is_found(analyse, seed):
    x = np.arange(1.0, 21)
    y = 2 * x / (6 + x) + np.random.default_rng(seed).normal(0, 1.5, 20)
    # For each k, the best `a` has a closed form.
    ks = np.linspace(-25, 200, 200_001) + 1e-7
    shapes = x / (ks[:, None] + x)
    best = ks[((shapes @ y) ** 2 / (shapes**2).sum(axis=1)).argmax()]
    saturation = study({"y": "normal(a * x / (k + x), 1.5)"}, {"a": None, "k": None})
    assert analyse(saturation, {"x": x, "y": y}, kind="estimate")("estimate", "k") == approx(best, abs=2e-3)


def test_few_starts_find_the_maximum_of_a_dense_scan(analyse):
    rng, x = np.random.default_rng(5), np.arange(20.0)
    decay = study({"y": "normal(a * exp(-k * x), 0.3)"}, {"a": None, "k": None})
    shapes = np.exp(-np.outer(np.r_[np.linspace(-1, 0, 2000), np.geomspace(1e-4, 10, 20_000)], x))
    for _ in range(25):
        y = 3 * np.exp(-1.5 * x) + rng.uniform(0.1, 1.5) * np.exp(-x / 19) + rng.normal(0, 0.3, 20)
        least = (y @ y - (shapes @ y) ** 2 / (shapes**2).sum(axis=1)).min() / 0.3**2
        found = analyse(decay, {"x": x, "y": y}, kind="estimate")("log_likelihood")
        assert found == approx(-least / 2 + 20 * stats.norm.logpdf(0, 0, 0.3), abs=1e-3)


@pytest.mark.parametrize("groups", [3, 9])
def test_a_negative_binomial_has_no_false_maximum_at_a_huge_shape(analyse, groups):
    group = np.arange(90) % groups
    counts = np.random.default_rng(groups).negative_binomial(3, 0.4, 90)
    parameters = {"a": {"index": "group"}, "s": {"min": 0}}
    found = analyse(
        study({"k": "negative_binomial(exp(a[group]), s)"}, parameters),
        {"group": group, "k": counts},
        kind="estimate",
    )
    means = (np.bincount(group, counts) / np.bincount(group))[group]
    best = optimize.minimize_scalar(
        lambda s: -stats.nbinom.logpmf(counts, s, s / (s + means)).sum(), bounds=(0.1, 100), method="bounded"
    )
    assert (found("estimate", "s"), found("log_likelihood")) == approx((best.x, -best.fun), rel=1e-5)
    assert {row.status for row in found.rows} == {"ok"}


def test_a_level_valley_that_bends_gives_no_error(analyse):
    # Only the first row sees the decay, so it fixes one combination of `a` and `k`.
    data = {"x": [0.04, 2.4, 4.8, 5.2, 6.5, 7.9, 8.7], "y": [2.9, 0.9, 0.6, 0.5, 1.1, 1.4, 1.3]}
    found = analyse(
        study({"y": "normal(a * exp(-k * x) + c, 0.5)"}, dict.fromkeys("akc")), data, kind="estimate"
    )
    assert [found.row("error", name).status for name in "akc"] == ["unidentified", "unidentified", "ok"]
    assert found("estimate", "c") == approx(np.mean(data["y"][1:]), rel=1e-5)


def test_a_header_that_looks_generated_is_an_ordinary_column():
    study = {
        "data": {"runs": {"table": {"y": [1, 2, 6], "y#weights": [1, 1, 0]}}},
        "parameters": {"mu": None},
        "model": {"y": "normal(mu + 3 * `y#weights`, 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    assert inference.load(study).compute("fit").rows[0]["value"] == pytest.approx(1)


@pytest.mark.parametrize(("weight", "status"), [(1, "ok"), (3.5, "imprecise")])
def test_sums_of_large_weights_are_no_counts(weight, status, analyse):
    data = {"x": [0.1, 0.2, 0.7], "n": {"histogram": "x", "bins": [0, 0.5, 1], "weights": f"{weight}"}}
    study = "parameters: {m: {min: 0}}\nmodel: {n: continuous_poisson(m)}"
    assert analyse(study, data, kind="estimate").row("error", "m").status == status
    found = analyse(study.replace("continuous_poisson(m)", "'normal(m, n.errors)'"), data, kind="estimate")
    assert found("error", "m") == pytest.approx(weight * (2 / 3) ** 0.5) and found.rows[0].status == "ok"
