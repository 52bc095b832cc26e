"""One harness for every sampler, and posteriors that are hard to sample."""

import numpy as np
import pytest
from scipy import stats

from inference.bayes import proposals
from inference.numerics.sampling import sampler
from inference.numerics.sampling.diagnostics import diagnose
from inference.numerics.sampling.metric import Dense
from inference.numerics.sampling.mixture import StudentMixture
from inference.numerics.sampling.moves import independence_metropolis
from inference.numerics.sampling.state import State, Step

# Independent parts with known posteriors: a skewed one at a limit, one between limits, and a correlated pair.
KNOWN = {
    "data": {"n": 2, "k": 1, "y": [1, 3]},
    "parameters": {"s": {"min": 0}, "p": {"min": 0, "max": 1}, "a": None, "b": None},
    "model": {"n": "poisson(s)", "k": "binomial(6, p)", "y": "normal([a + b, b], [0.1, 1])"},
    "priors": {"s": "flat", "p": "flat", "a": "flat", "b": "flat"},
}
LAWS = {"s": stats.gamma(3), "p": stats.beta(2, 6), "a": stats.norm(-2, 1.01**0.5), "b": stats.norm(3, 1)}
LOPSIDED = {"via": "metropolis", "proposal": {"s": "lognormal(log(s), 0.8)"}, "ess": 1500}


def harness(found):
    for of, law in LAWS.items():
        for quantity, right in (
            ("mean", law.mean()),
            ("sd", law.std()),
            ("q05", law.ppf(0.05)),
            ("q95", law.ppf(0.95)),
        ):
            found.agrees(right, quantity, of)
        assert found.row("mean", of)["mc_error"] < 0.04 * law.std()


@pytest.mark.parametrize(
    "options",
    [{"via": "mcmc"}, {"via": "nuts"}, {"via": "smc"}, {"via": "metropolis", "ess": 1500}, LOPSIDED],
    ids=str,
)
def test_every_sampler_passes_the_harness(compute, options):
    found = compute(KNOWN, **options)
    harness(found)
    assert {row["via"] for row in found.rows} == {options["via"]}
    assert min(found("ess_bulk", of) for of in LAWS) >= options.get("ess", 4000)


def test_a_sampler_without_the_hastings_correction_fails_the_harness(compute, monkeypatch):
    monkeypatch.setattr(proposals, "each_hastings", lambda *arguments: 0.0)
    found = compute(KNOWN, **LOPSIDED)
    with pytest.raises(AssertionError):
        harness(found)
    # Without it, the chain samples the posterior divided by s.
    found.agrees(2, "mean", "s")


def test_a_sampler_that_favours_high_density_fails_the_harness(compute, monkeypatch):
    def greedy(density, state, tuning, rng):
        step = sampler.hmc(density, state, tuning, rng)
        return Step(state.updated(step.state.log_density > state.log_density - 1.5, step.state), *step[1:])

    monkeypatch.setitem(sampler.KERNELS, "mcmc", greedy)
    with pytest.raises(AssertionError):
        harness(compute(KNOWN, via="mcmc"))


def test_chains_draws_and_warmup_are_honoured(compute):
    found = compute(KNOWN, via="mcmc", chains=4, draws=1500, warmup=300)
    harness(found)
    assert np.shape(found.answers.result().draws.posterior["s"]) == (4, 1500)
    assert "after 300 iterations" in found.answers.result().procedure


def test_a_stuck_proposal_has_not_converged(compute, rate):
    found = compute(rate(3), via="metropolis", draws=200, proposal={"s": "normal(s, 1e-4)"})
    assert found.row("mean")["status"] == "not_converged"
    assert "proposal" in found.row("mean")["note"]


@pytest.mark.parametrize(
    "options",
    [
        {"via": "mcmc"},
        {"via": "metropolis", "proposal": {"K": "discrete_uniform(K - 3, K + 5)"}, "ess": 1000},
    ],
)
def test_whole_numbers_beside_continuous_ones(compute, coal, options):
    found = compute(coal, **options)
    found.agrees(1890.071, "mean", "K")
    found.agrees(3.0642, "mean", "early")


def test_separate_modes_are_weighted_by_their_mass(compute):
    study = {
        "data": {"y": [0, 0, 0]},
        "parameters": {"x": {"size": 3}, "z": None},
        "define": {"narrow": "z > 0"},
        "model": {"y": "normal(x - z, 0.3)"},
        "priors": {"x": "flat", "z": "mixture(0.2, normal(30, 0.05), 0.8, normal(-10, 2))"},
    }
    found = compute(study, of=["narrow", "z"])
    found.agrees(0.2, "mean", "narrow")
    assert (found.row("mean", "z")["status"], found.row("mean", "z")["via"]) == ("multimodal", "smc")


def test_the_labels_of_a_mixture_switch_evenly(compute):
    x = np.random.default_rng(1).normal(np.repeat([-4, 0, 5], 25), 0.7)
    study = {
        "data": {"x": x.tolist()},
        "parameters": {"m": {"size": 3}, "s": {"min": 0}},
        "define": {"rising": "(m[0] < m[1]) and (m[1] < m[2])"},
        "model": {"x": "mixture(1, normal(m[0], s), 1, normal(m[1], s), 1, normal(m[2], s))"},
        "priors": {"m": "normal(0, 10)", "s": "half_normal(3)"},
    }
    compute(study, of="rising").agrees(1 / 6, "mean")


@pytest.mark.parametrize(
    ("priors", "mu", "tau", "first"),
    [
        ({"mu": "normal(0, 5)", "tau": "half_cauchy(5)"}, 4.397, 3.598, 6.212),
        ({"mu": "flat", "tau": "flat"}, 7.932, 6.575, 11.400),
    ],
)
def test_eight_schools(compute, schools, priors, mu, tau, first):
    found = compute({**schools, "priors": priors})
    for of, right in (("mu", mu), ("tau", tau), ("theta[0]", first)):
        found.agrees(right, "mean", of)


def marginal_tau(y, sigma):
    """The posterior mean of tau under flat priors, with the groups and their mean integrated out."""
    tau = np.linspace(1e-4, 12, 6000)[:, None]
    weights = 1 / (sigma**2 + tau**2)
    mean = (weights @ y / weights.sum(axis=1))[:, None]
    logs = (np.log(weights) - weights * (y - mean) ** 2).sum(axis=1) / 2 - np.log(weights.sum(axis=1)) / 2
    density = np.exp(logs - logs.max())
    return tau[:, 0] @ density / density.sum()


@pytest.mark.parametrize(("groups", "errors"), [(20, (0.01, 0.02)), (20, (0.05, 30)), (200, (0.2, 5))])
def test_a_hierarchy_is_centred_as_its_data_need(compute, groups, errors):
    rng = np.random.default_rng(0)
    sigma = np.geomspace(*errors, groups)
    y = rng.normal(rng.normal(100, 2, groups), sigma)
    study = {
        "data": {"y": y.tolist(), "sigma": sigma.tolist()},
        "parameters": {"mu": None, "tau": {"min": 0}, "theta": {"size": groups}},
        "model": {"theta": "normal(mu, tau)", "y": "normal(theta, sigma)"},
        "priors": {"mu": "flat", "tau": "flat"},
    }
    found = compute(study, of="tau")
    found.agrees(marginal_tau(y, sigma), "mean")
    assert np.size(found.answers.result().draws.posterior["tau"]) < 40_000


@pytest.mark.parametrize("via", ["mcmc", "nuts"])
def test_walls_that_the_likelihood_sets(compute, via):
    study = {
        "data": {"x": [0, 0, 0]},
        "parameters": {"t": {"size": 3}},
        "model": {"x": "uniform(t - 1, t + 1)"},
        "priors": {"t": "flat"},
    }
    compute(study, via=via, ess=1000).agrees(3**-0.5, "sd", "t[1]")


def test_diagnostics_agree_with_arviz():
    arviz = pytest.importorskip("arviz")
    rng = np.random.default_rng(0)
    draws = rng.standard_t(3, (4, 1000))
    for step in range(1, 1000):
        draws[:, step] += 0.7 * draws[:, step - 1]
    draws[0] += 0.2
    r_hat, bulk, tail = diagnose(draws[None])
    assert r_hat[0] == pytest.approx(arviz.rhat(draws), abs=1e-4)
    assert bulk[0] == pytest.approx(arviz.ess(draws), rel=0.03)
    assert tail[0] == pytest.approx(arviz.ess(draws, method="tail", prob=(0.05, 0.95)), rel=0.03)


def test_draws_open_in_arviz_and_figures_are_drawn(compute, schools):
    pytest.importorskip("arviz")
    answers = compute(
        {**schools, "define": {"shift": "theta - mu"}}, of=["mu", "tau", "shift"], ess=500
    ).answers
    posterior = answers.to_arviz().posterior
    assert posterior["shift"].dims == ("chain", "draw", "shift_element")
    assert np.allclose(
        posterior["theta"].values - posterior["mu"].values[..., None], posterior["shift"].values
    )
    figures = {figure.name: figure for figure in answers.result().figures()}
    assert set(figures) == {"posterior", "corner", "chains", "autocorrelation"}
    assert [layer.label for layer in figures["posterior"].panels[0].layers] == [
        "posterior",
        "prior",
        "likelihood",
    ]


@pytest.mark.parametrize("tries", [1, 4])
def test_jumps_from_a_poor_mixture_still_sample_the_target(tries):
    def density(x):
        return -0.5 * x[:, 0] ** 2, -x

    rng, poor = (
        np.random.default_rng(0),
        StudentMixture(np.ones(1), [Dense(np.array([1.0]), np.array([[2.0]]))]),
    )
    state = State.at(density, np.full((4000, 1), 3.0))
    for _ in range(30):
        state = independence_metropolis(density, state, poor, rng, tries).state
    assert stats.kstest(state.x[:, 0], stats.norm.cdf).pvalue > 1e-3


def test_a_tail_without_a_mean_is_reached_and_flagged(compute):
    study = {
        "data": {"x": 1},
        "parameters": {"m": None},
        "model": {"x": "cauchy(m, 1)"},
        "priors": {"m": "flat"},
    }
    found = compute(study, via="mcmc")
    found.agrees(stats.cauchy(1).ppf(0.95), "q95")
    assert found.row("sd")["status"] == "imprecise"
