"""Every shipped example, against results known from its source or from a closed form."""

import math
from pathlib import Path

import numpy as np
import pyhf
import pytest
import yaml
from scipy import integrate, optimize, special, stats

import inference
from inference.report import plots

CONFIG = Path(__file__).parents[2] / "config"


class Output:
    """One output of an example. Its rows must be sound, and its figures must draw."""

    def __init__(self, example, name, statuses=("ok",), **changes):
        answers = inference.load(CONFIG / f"{example}.yaml", set=changes).compute(name)
        self.rows = answers.rows
        assert not [
            (row["status"], row["note"]) for row in self.rows if row["status"] not in ("ok", *statuses)
        ]
        if len(answers.tasks) == 1:
            assert answers.result().procedure
            assert all(plots.draw(figure).axes for figure in answers.result().figures())

    def row(self, quantity, of=None, **keys):
        keys = {key.replace("__", "."): value for key, value in keys.items()} | ({"of": of} if of else {})
        rows = [row for row in self.rows if row["quantity"] == quantity]
        (row,) = (row for row in rows if all(row[key] == pytest.approx(v) for key, v in keys.items()))
        return row

    def has(self, quantity, of, expected, within=0.0, **keys):
        """Equal to the digits known, give or take four Monte Carlo errors."""
        row = self.row(quantity, of, **keys)
        assert row["value"] == pytest.approx(expected, abs=within + 4 * (row["mc_error"] or 0)), row
        return self


def test_every_example_is_listed_tested_and_points_to_the_schema():
    readme = (CONFIG / "README.md").read_text()
    for path in CONFIG.glob("*.yaml"):
        assert f"({path.name})" in readme
        assert f"test_{path.stem}" in globals()
        assert path.read_text().startswith("# yaml-language-server: $schema=study.schema.json\n")


def test_challenger():
    fit = Output("challenger", "fit").has("estimate", "b", -0.11560, 1e-5).has("error", "b", 0.04702, 1e-5)
    fit.has("estimate", "a", 5.084977 - 70 * 0.1156012, 1e-4).has("estimate", "risk_at_31F", 0.81777, 1e-4)
    Output("challenger", "cold_matters").has("statistic", "", 6.14404, 1e-4).has("reject", "", 1)
    risk = Output("challenger", "risk")
    assert 0.05 < risk.row("lower")["value"] < 0.3 and 0.98 < risk.row("upper")["value"] < 1
    reach = Output("challenger", "reach", **{"outputs.reach.toys": 4000, "outputs.reach.truth.b": [-0.25, 0]})
    assert reach.row("power", truth__b=-0.25)["value"] > 0.95
    reach.has("power", "", 0.05, 0.01, truth__b=0)

    cold, damaged = np.loadtxt(CONFIG / "challenger.csv", delimiter=",", skiprows=1).T
    a, b = np.meshgrid(np.linspace(-6, -1, 80), np.linspace(-0.4, 0.15, 80))
    chance = special.expit(a[..., None] + b[..., None] * (cold - 70))
    weight = (
        stats.binom.pmf(damaged, 6, chance).prod(-1) * stats.norm.pdf(a, 0, 5) * stats.norm.pdf(b, 0, 0.5)
    )
    Output("challenger", "belief").has("mean", "b", np.average(b, weights=weight), 1e-4)


def test_neutron():
    Output("neutron", "mean").has("estimate", "tau", 878.3486, 1e-4).has("error", "tau", 0.2405, 1e-4)
    Output("neutron", "agreement").has("statistic", "", 23.77, 0.01).has("dof", "", 7).has(
        "p", "", 0.00125, 1e-5
    )
    Output("neutron", "scaled_mean").has("error", "tau", 0.4432, 1e-4)
    Output("neutron", "range").has("upper", "tau", 878.3486 + stats.t.ppf(0.975, 7) * 0.4432, 1e-3)


def test_hess():
    Output("hess", "fit").has("estimate", "s", 126.14, 0.01).has("error", "s", 16.94, 0.01)
    Output("hess", "discovery").has("signed_root", "", 8.8805, 1e-4).has("reject", "", 1)
    interval = Output("hess", "range")
    # So many counts are close to normal.
    assert interval.row("upper")["value"] - interval.row("lower")["value"] == pytest.approx(55.7, rel=0.04)
    Output("hess", "belief").has("mean", "s", 127.1027, 0.01).has("sd", "s", 16.9668, 0.01)


def test_rutherford():
    # The published results take the mean before pooling, which moves it by a twentieth of its error.
    Output("rutherford", "fit").has("estimate", "mu", 3.87155, 0.003).has("error", "mu", 0.03853, 1e-4)
    Output("rutherford", "poisson").has("statistic", "", 12.961, 0.05).has("dof", "", 10).has(
        "p", "", 0.2258, 0.01
    )


def test_sleep():
    Output("sleep", "fit").has("estimate", "mu", 1.58, 1e-6).has("error", "mu", 1.58 / 4.0621, 1e-4)
    Output("sleep", "t_test").has("p", "", 0.002833, 1e-6)
    Output("sleep", "range").has("lower", "mu", 0.7001, 1e-4).has("upper", "mu", 2.4599, 1e-4)
    Output("sleep", "odds").has("log_bayes_factor", "full/no_gain", math.log(17.259), 1e-3)


def test_hubble():
    Output("hubble", "line").has("estimate", "H0", 454.16, 0.01).has("error", "v0", 83.44, 0.01)
    Output("hubble", "offset").has("p", "", 2 * stats.t.sf(40.78 / 83.44, 22), 1e-4)
    Output("hubble", "law").has("estimate", "H0", 423.94, 0.01).has("error", "H0", 42.15, 0.01)
    Output("hubble", "range").has("upper", "H0", 423.94 + stats.t.ppf(0.975, 23) * 42.15, 0.03, level=0.95)

    # The profile region is the ellipse on which the sum of squares has grown by a factor exp(chi2 / n).
    distance, velocity = np.loadtxt(CONFIG / "hubble.csv", delimiter=",", skiprows=1).T
    squares = np.polyfit(distance, velocity, 1, full=True)[1][0]
    area = math.pi * squares * math.expm1(stats.chi2.ppf(0.95, 2) / 24) / (24 * distance.std())
    Output("hubble", "contour").has("area", "", area, 0.01 * area, level=0.95)


def test_eight_schools():
    belief = Output("eight_schools", "belief").has("mean", "mu", 4.397, 1e-3).has("mean", "tau", 3.598, 1e-3)
    belief.has("mean", "theta[A]", 6.212, 1e-3)
    assert 0.05 < Output("eight_schools", "check").row("p", "best_school")["value"] < 0.95


def test_coal():
    fit = Output("coal", "fit", ["multimodal"]).has("estimate", "K", 1891)
    fit.has("estimate", "early", 127 / 41, 1e-4).has("estimate", "late", 64 / 71, 1e-4)
    Output("coal", "belief", ["multimodal"]).has("mean", "K", 1890.071, 1e-3).has(
        "mean", "late", 0.9224, 1e-4
    )
    Output("coal", "odds").has("log_bayes_factor", "full/no_change", 28.942, 1e-3)


def test_leukaemia():
    fit = Output("leukaemia", "fit").has("estimate", "hazard", 21 / 182, 1e-6)
    fit.has("estimate", "ratio", 0.21727, 1e-5).has("error", "ratio", 0.21727 * 0.39841, 1e-4)
    test = Output("leukaemia", "no_effect")
    # 270 of 4 million plain toys fitted in closed form, half on each side; within two of its errors.
    test.has("p", "", 6.75e-5, 0.82e-5)
    test.has("statistic", "", 16.485, 1e-3).has("p_asymptotic", "", 4.90e-5, 1e-7).has("reject", "", 1)
    interval = Output("leukaemia", "range", ["imprecise"], **{"outputs.range.toys": 500})
    assert 0.07 < interval.row("lower")["value"] < 0.12 and 0.42 < interval.row("upper")["value"] < 0.52


def test_coin():
    belief = Output("coin", "belief")
    for prior, weight in {"open_minded": 1, "nearly_fair": 50, "jeffreys": 0.5}.items():
        belief.has("mean", "p", (14 + weight) / (20 + 2 * weight), 1e-4, under=prior)
    narrowest = Output("coin", "range")
    ends = [narrowest.row(end, under="open_minded")["value"] for end in ("lower", "upper")]
    assert np.diff(stats.beta.cdf(ends, 15, 7)) == pytest.approx(0.95, abs=1e-3)
    assert stats.beta.pdf(ends[0], 15, 7) == pytest.approx(stats.beta.pdf(ends[1], 15, 7), rel=0.02)
    Output("coin", "odds").has(
        "log_bayes_factor", "open_minded/fair", special.betaln(15, 7) + math.log(2**20), 1e-4
    )


def test_cards():
    Output("cards", "gift").has("p", "", stats.binom.sf(8, 20, 0.25), 1e-9).has("reject", "", 1)
    Output("cards", "reach").has("power", "", stats.binom.sf(8, 20, 0.5), 1e-9, truth__p=0.5)
    hits = np.arange(21)
    gifted, guessing = stats.binom(20, 0.5), stats.binom(20, 0.25)
    area = gifted.pmf(hits) @ (guessing.cdf(hits) - guessing.pmf(hits) / 2)
    Output("cards", "trade_off").has("auc", "gift", area, 1e-6)


def test_counting_limits():
    def limits(name):
        return Output(
            "counting_limits", name, ["boundary", "empty"], **{"sweep": {"data.background": [0, 3, 5]}}
        )

    classical = limits("classical").has("upper", "s", stats.gamma.ppf(0.9, 2) - 3, 1e-3, data__background=3)
    assert classical.row("upper", data__background=5)["status"] == "empty"
    # Feldman and Cousins, table IV.
    limits("feldman_cousins").has("lower", "s", 0.11, 0.01, data__background=0).has(
        "upper", "s", 4.36, 0.01, data__background=0
    )
    # For one count, CLs and a flat prior give the same limit.
    limit = optimize.brentq(lambda s: stats.poisson.cdf(1, s + 3) / stats.poisson.cdf(1, 3) - 0.1, 0, 20)
    for name in ("cls", "bayesian"):
        limits(name).has("upper", "s", limit, 1e-3, data__background=3)


def test_peak_search():
    fit = Output("peak_search", "fit")
    for name, truth in {"s": 60, "m": 125, "b": 100, "slope": 40}.items():
        fit.has("estimate", name, truth, 3 * fit.row("error", name)["value"])
    search = Output("peak_search", "search", **{"outputs.search.precision": 0.1})
    # Rice's formula for the upcrossings of a Gaussian field, for a peak 2 GeV wide in a range of 50 GeV.
    z = search.row("z_local")["value"]
    rice = stats.norm.sf(z) + 50 / (2 * math.pi * 2 * math.sqrt(2)) * math.exp(-(z**2) / 2)
    search.has("p", "", rice, 0.2 * rice)
    odds = Output("peak_search", "odds")
    best = [odds.row("log_max_likelihood", name)["value"] for name in ("full", "background")]
    search.has("statistic", "", 2 * (best[0] - best[1]), 1e-3)
    assert odds.row("log_occam", "full")["value"] < odds.row("log_occam", "background")["value"] - 2


def test_trial_size():
    # Cohen's table for d = 0.5.
    Output("trial_size", "patients").has("required", "", 64)
    critical, shifted = stats.t.ppf(0.975, 78), stats.nct(78, 0.5 * math.sqrt(20))
    Output("trial_size", "reach").has("power", "", shifted.sf(critical), 1e-4, truth__delta=0.5)
    Output("trial_size", "precision").has("error", "delta", math.sqrt(2 / 40), 1e-6)


def test_metropolis():
    ess = {}
    for name, step in {"too_small": 0.15, "too_large": 25, "right": 1.2}.items():
        chain = Output("metropolis", name).has("mean", "mu", 5).has("sd", "mu", 0.5, 0.005)
        # Gelman, Roberts and Gilks's acceptance rate for a normal target.
        chain.has("acceptance", "", 2 / math.pi * math.atan(2 * 0.5 / step), 0.005)
        ess[name] = chain.row("ess_bulk", "mu")["value"]
    assert ess["right"] > 5 * max(ess["too_small"], ess["too_large"])


def resonance_in_pyhf(mass):
    given = yaml.safe_load((CONFIG / "resonance.yaml").read_text())["data"]
    signal = 40 * (600 / mass) ** 4 * np.diff(stats.norm.cdf(np.linspace(200, 1000, 9), mass, 0.1 * mass))

    def sample(name, counts, **modifiers):
        listed = [{"name": key, "type": kind, "data": data} for key, (kind, data) in modifiers.items()]
        return {"name": name, "data": counts, "modifiers": listed}

    def norm(share):
        return "normsys", {"lo": 1 - share, "hi": 1 + share}

    free, diboson = ("normfactor", None), {"luminosity": norm(0.02), "diboson_rate": norm(0.2)}
    jes = "histosys", {"lo_data": given["top_jes_down"], "hi_data": given["top_jes_up"]}
    samples = {
        "CR": [sample("top", [900], k_top=free, extrapolation=norm(0.05)), sample("vv", [20], **diboson)],
        "SR": [
            sample("signal", signal.tolist(), mu=free, luminosity=norm(0.02)),
            sample("top", given["top"], k_top=free, jes=jes, bins=("staterror", given["top_error"])),
            sample("vv", given["diboson"], **diboson),
        ],
    }
    model = pyhf.Model({"channels": [{"name": k, "samples": v} for k, v in samples.items()]}, poi_name="mu")
    return model, [given["n_cr"], *given["n_sr"], *model.config.auxdata]


@pytest.mark.filterwarnings("ignore:jsonschema.RefResolver")
def test_resonance():
    model, data = resonance_in_pyhf(600)
    place = model.config.par_names.index
    background = pyhf.infer.mle.fixed_poi_fit(0, data, model, tolerance=1e-10)
    Output("resonance", "fit").has("estimate", "k_top", background[place("k_top")], 1e-3)
    Output("resonance", "table").has(
        "postfit", "SR.total", model.expected_actualdata(background)[1:].sum(), 0.1
    )

    ranking = Output("resonance", "ranking")
    truth = pyhf.infer.mle.fixed_poi_fit(1, data, model, tolerance=1e-10)
    start, held = truth.tolist(), [name == "jes" for name in model.config.par_names]
    start[place("jes")] += 1
    moved = pyhf.infer.mle.fit(model.expected_data(truth), model, start, fixed_params=held, tolerance=1e-10)
    ranking.has("prefit_impact_up", "jes", moved[place("mu")] - 1, 1e-3)

    limits = Output("resonance", "limit")
    assert pyhf.infer.hypotest(limits.row("upper", data__mass=600)["value"], data, model) == pytest.approx(
        0.05, abs=5e-4
    )
    assert limits.row("upper", data__mass=400)["value"] < 1 < limits.row("upper", data__mass=900)["value"]


def test_planet():
    time, velocity, error = np.loadtxt(CONFIG / "planet.csv", delimiter=",", skiprows=1).T
    frequency = np.linspace(1 / 50, 1 / 2.5, 1500)
    angle = 2 * np.pi * np.outer(frequency, time)
    design = np.stack([np.ones_like(angle), np.sin(angle), np.cos(angle)], axis=-1) / error[:, None]
    waves = np.linalg.qr(design).Q[..., 1:]

    def periodogram(rows):
        """The fall in chi-square, shaped (data sets, frequencies)."""
        return (rows @ waves[..., 0].T) ** 2 + (rows @ waves[..., 1].T) ** 2

    observed = periodogram(velocity / error)
    Output("planet", "fit").has("estimate", "period", 1 / frequency[observed.argmax()], 0.01)
    rng = np.random.default_rng(0)
    highest = np.concatenate([periodogram(rng.normal(size=(2000, 40))).max(1) for _ in range(20)])
    p = np.mean(highest >= observed.max())
    search = Output("planet", "search").has("statistic", "", observed.max(), 0.02)
    search.has("p", "", p, 2 * math.sqrt(p / highest.size))


def test_growth():
    # Every child has the same ages, so the contrast of slopes is a t test on the scatter within children.
    rows = np.genfromtxt(CONFIG / "growth.csv", delimiter=",", dtype=str, skip_header=1).reshape(27, 4, 4)
    is_girl, distance, age = rows[:, 0, 1] == "girl", rows[..., 3].astype(float), np.array([-3, -1, 1, 3])
    girls, boys = (np.mean(distance[group] @ age) / 20 for group in (is_girl, ~is_girl))
    lines = distance.mean(1, keepdims=True) + np.outer(np.where(is_girl, girls, boys), age)
    squares = np.sum((distance - lines) ** 2)
    error = math.sqrt(squares / 79 / 20 * (1 / 11 + 1 / 16))
    slope = "b[sex=girl:age]"
    Output("growth", "fit").has("estimate", slope, girls - boys, 1e-6).has("error", slope, error, 1e-5)
    Output("growth", "slopes").has("p", "", 2 * stats.t.sf(abs(girls - boys) / error, 79))

    def power(n):
        dof, girls = 3 * n - 2, round(n * 11 / 27)
        shift = 0.6 / math.sqrt(squares / 81 / 20 * (1 / girls + 1 / (n - girls)))
        # The likelihood ratio is 3 n log(1 + t^2 / dof).
        critical = math.sqrt(dof * math.expm1(stats.chi2.ppf(0.95, 1) / (3 * n)))
        return stats.nct.sf(critical, dof, shift)

    Output("growth", "children").has("required", "", next(n for n in range(8, 20) if power(n) >= 0.9))


def test_influenza():
    in_bed = yaml.safe_load((CONFIG / "influenza.yaml").read_text())["data"]["in_bed"]

    def nll(logs):
        ratio, gamma, shape = np.exp(logs)

        def rates(state, _):
            infections = ratio * gamma * state[0] * state[1] / 763
            return -infections, infections - gamma * state[1]

        ill = integrate.odeint(rates, [762, 1], np.arange(15), rtol=1e-10, atol=1e-10)[1:, 1]
        return -stats.nbinom.logpmf(in_bed, shape, shape / (shape + ill)).sum()

    best = optimize.minimize(nll, np.log([3, 0.5, 10]), method="Nelder-Mead")
    fit = Output("influenza", "fit").has("estimate", "R0", math.exp(best.x[0]), 1e-3)
    fit.has("log_likelihood", "", -best.fun, 1e-4)
    upper = math.log(Output("influenza", "range").row("upper")["value"])
    held = optimize.minimize(lambda others: nll([upper, *others]), best.x[1:], method="Nelder-Mead")
    assert 2 * (held.fun - best.fun) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.01)
