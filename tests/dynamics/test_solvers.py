"""The states, by NumPy's solver and by the compiled ones, against closed forms and SciPy's `solve_ivp`."""

import numpy as np
import pytest
import yaml
from scipy import stats
from scipy.integrate import solve_ivp
from scipy.linalg import expm
from scipy.special import i0e

from inference.formula.functions import ARITIES, FUNCTIONS
from inference.formula.tree import Name
from inference.model.build import build_model
from inference.model.ode.system import FEW_STATES
from inference.model.traced import JitOfFormulas, jax, jnp
from inference.model.work import solver_of
from inference.outputs.load import load_study


class Solved:
    """One state of a study as a function of theta. Its parameters are the letters given."""

    def __init__(self, letters, ode, state="x", define=None, **data):
        study = {
            "data": {name: np.asarray(v).tolist() for name, v in data.items()} | {"y": "planned"},
            "parameters": {name: {} for name in letters.split()},
            "define": define or {},
            "ode": {"time": "t", **yaml.safe_load(ode)},
            "model": {"y": f"normal({state}, 1)"},
            "outputs": {"it": {"kind": "simulate", "truth": dict.fromkeys(letters.split(), 1)}},
        }
        model = build_model(load_study(study))
        self.system, self.formulas = solver_of(model).system, model.compile({state: Name(state)})
        self.form = self.system.form

    def __call__(self, *theta):
        with np.errstate(all="ignore"):
            return self.formulas.vector(np, np.array(theta, float), {})

    def compiled(self, thetas, order=0):
        """For each theta, the values or their derivatives of that order."""

        def each(formulas, theta):
            return formulas.vector(jnp, theta, {})

        for way in (jax.jacrev, jax.jacfwd)[:order]:
            each = way(each, 1)
        return np.asarray(JitOfFormulas(jax.vmap(each, (None, 0)))(self.formulas, np.array(thetas, float)))


def slopes(function, theta, step=1e-5):
    moves = step * np.eye(len(theta))
    return np.stack([function(*(theta + move)) - function(*(theta - move)) for move in moves], -1) / (
        2 * step
    )


def agree(found, wanted, tolerance=1e-7):
    np.testing.assert_allclose(found, wanted, rtol=tolerance, atol=tolerance * 1e-3 * np.abs(wanted).max())


def test_logistic_growth_and_its_derivatives_at_unordered_and_repeated_times():
    t = np.array([3.0, 1.5, 9, 3, 1, 6])
    growth = Solved(
        "r K",
        "{start: 1, states: {x: {initial: 0.5, rate: r * x * room}}}",
        t=t,
        define={"room": "1 - x / K"},
    )

    def exact(r, most):
        return most / (1 + (most / 0.5 - 1) * jnp.exp(-r * (t - 1)))

    thetas = np.random.default_rng(0).uniform(0.5, 4, (40, 2))
    assert growth.form == "general"
    agree(growth(*thetas[0]), exact(*thetas[0]))
    hessians = jax.jit(jax.vmap(jax.hessian(lambda theta: exact(*theta))))(thetas)
    np.testing.assert_allclose(growth.compiled(thetas, 2), hessians, atol=1e-5)


def test_stiff_and_easy_members_share_a_batch_with_ones_that_cannot_be_solved():
    t = np.array([1e-3, 1, 100, 1e5])
    robertson = Solved(
        "a b",
        """states:
             u: {initial: 1, rate: -0.04 * u + a * x * w}
             x: {initial: 0, rate: 0.04 * u - a * x * w - b * x^2}
             w: {initial: 0, rate: b * x^2}""",
        t=t,
    )

    def reference(a, b):
        def rates(_, y):
            return [
                -0.04 * y[0] + a * y[1] * y[2],
                0.04 * y[0] - a * y[1] * y[2] - b * y[1] ** 2,
                b * y[1] ** 2,
            ]

        return solve_ivp(rates, (0, t[-1]), [1, 0, 0], "LSODA", t, rtol=1e-12, atol=1e-22).y[1]

    # With b < 0, x grows without bound in a finite time.
    found = robertson.compiled([[1e4, 3e7], [0, -1], [1e-5, 1e-5], [np.nan, 1]])
    agree(found[0], reference(1e4, 3e7), 1e-5)
    agree(found[2], reference(1e-5, 1e-5), 1e-6)
    agree(robertson(1e4, 3e7), reference(1e4, 3e7))
    assert np.isnan(found[[1, 3], -1]).all() and np.isnan(robertson(0, -1)).all()


def test_a_stiff_system_has_the_derivatives_of_its_closed_form():
    t = np.linspace(0.5, 6, 5)
    follower = Solved("a w", "states: {x: {initial: 0, rate: exp(a) * (sin(w * t) - x)}}", t=t)

    def exact(a, w):
        k = np.exp(a)
        return k * (k * np.sin(w * t) - w * np.cos(w * t) + w * np.exp(-k * t)) / (k**2 + w**2)

    thetas = np.array([[0.0, 1.3], [6, 0.7], [16, 2]])
    wanted = [slopes(exact, theta) for theta in thetas]
    np.testing.assert_allclose(follower.compiled(thetas, 1), wanted, atol=2e-5)


ORAL = """
by: who
states:
  gut: {initial: dose, rate: -ka * gut, add: {at: [again, again + delay], amount: [dose / 2, F]}}
  x: {initial: 0, rate: ka * gut - ke * x}
"""


@pytest.mark.parametrize("ka", [1.7, 0.3, 1e9])
def test_doses_that_differ_by_label_or_are_parameters_even_with_equal_rates(ka):
    who, t = np.array(list("babbaacc")), np.array([1.0, 6, 30, 8, 2, 6, 0, 12])
    dose, again = (
        np.array([dict(zip("abc", each, strict=True))[w] for w in who]) for each in ([4, 5, 6], [3, 7, 40])
    )
    oral = Solved("ka ke delay F", ORAL, t=t, who=who, dose=dose, again=again)

    def exact(ka, ke, delay, share):
        def single(since):
            since, gap = np.maximum(since, 0), ka - ke
            return ka * np.exp(-ke * since) * (-np.expm1(-gap * since) / gap if gap else since)

        return dose * single(t) + dose / 2 * single(t - again) + share * single(t - again - delay)

    theta = np.array([ka, 0.3, 0.6, 2.0])
    assert oral.form == "linear"
    agree(oral(*theta), exact(*theta))
    agree(oral.compiled([theta])[0], exact(*theta), 1e-12)
    agree(oral.compiled([theta], 1)[0], slopes(exact, theta), 1e-6)


def test_a_random_linear_system_with_a_source_follows_the_matrix_exponential():
    rng, t = np.random.default_rng(0), np.array([0.1, 2, 5])
    matrix, source = rng.normal(size=(4, 4)).round(3) - np.eye(4), rng.normal(size=4).round(3)
    rates = [
        " + ".join(f"{a} * k * {n}" for a, n in zip(row, "xuvw", strict=True)) + f" + {b}"
        for row, b in zip(matrix, source, strict=True)
    ]
    states = {name: {"initial": 1, "rate": rate} for name, rate in zip("xuvw", rates, strict=True)}
    system = Solved("k", yaml.safe_dump({"states": states}), t=t)
    whole = np.block([[0.8 * matrix, source[:, None]], [np.zeros(5)]])
    assert system.form == "affine"
    agree(system.compiled([[0.8]])[0], [expm(whole * each)[0].sum() for each in t], 1e-12)


@pytest.mark.parametrize(("loss", "form"), [("x", "affine"), ("x^1", "general")])
def test_a_short_infusion_is_not_missed_and_its_time_has_derivatives(loss, form):
    t = np.array([50.0, 200])
    rate = f"where(on < t < on + 0.001, 1000, 0) - k * {loss}"
    infusion = Solved("on k", f"states: {{x: {{initial: 0, rate: '{rate}'}}}}", t=t)

    def exact(on, k):
        return (t > on) * 1000 * np.expm1(k * 0.001) / k * np.exp(-k * (t - on))

    theta = np.array([77.7, 0.02])
    assert infusion.form == form
    agree(infusion(*theta), exact(*theta))
    agree(infusion.compiled([theta], 1)[0], slopes(exact, theta, 1e-6), 1e-6)


def test_a_row_at_the_time_of_a_jump_sees_the_value_before_it():
    ode = "states: {x: {initial: 1, rate: -k * x, add: {at: 2 * arange(3), amount: 10}}}"
    decay = Solved("k", ode, t=[0, 2, 2.5, 4])
    for found in (decay(0), decay.compiled([[0]])[0]):
        agree(found, [1, 11, 21, 21])


def test_rates_that_follow_a_table_a_daily_pulse_and_a_narrow_peak():
    t, knots, values = np.array([30.0, 100]), [0, 20, 100], [0, 2, 2]
    rate = (
        "k * (interp(t, knots, values) + 100 * (t - 24 * floor(t / 24) < 0.001) + pdf(normal(61, 0.01), t))"
    )
    total = Solved("k", f"states: {{x: {{initial: 0, rate: '{rate}'}}}}", t=t, knots=knots, values=values)
    for found in (total(2), total.compiled([[2]])[0]):
        agree(found, 2 * np.array([40 + 0.2, 180 + 0.5 + 1]))


def test_a_start_that_is_a_parameter_must_come_before_the_rows():
    growth = Solved("t0", "{start: t0, states: {x: {initial: 1, rate: x}}}", t=[1, 2])
    agree(growth.compiled([[-1.0]], 1)[0, :, 0], -np.exp([2, 3]))
    assert np.isnan(growth(1.5)).all()


def test_a_rate_may_hold_an_integral_up_to_the_time():
    cubic = Solved("k", "states: {x: {initial: 0, rate: 'integral(k * s, s, 0, t)'}}", t=[1, 3])
    agree(cubic(2), [1 / 3, 9])


def test_many_labels_are_solved_as_each_would_be_alone():
    rng = np.random.default_rng(0)
    who, t = rng.permutation(np.arange(900) % 300), rng.uniform(0, 5, 900)
    second_order = Solved(
        "k", "{by: who, states: {x: {initial: x0, rate: -k * x^2}}}", t=t, who=who, x0=1 + who
    )
    agree(second_order(0.3), 1 / (1 / (1 + who) + 0.3 * t))


@pytest.mark.parametrize("count", [FEW_STATES, 2 * FEW_STATES])
def test_a_long_chain_on_either_side_of_the_size_of_one_kernel(count):
    t = np.array([30.0, 70])
    rates = {"x0": "k * (1 - x0^1)", **{f"x{i}": f"k * (x{i - 1} - x{i})" for i in range(1, count)}}
    states = {name: {"initial": 0, "rate": rate} for name, rate in rates.items()}
    chain = Solved("k", yaml.safe_dump({"states": states}), f"x{count - 1}", t=t)
    agree(chain.compiled([[1.2]])[0], stats.gamma.cdf(1.2 * t, count), 1e-5)


def test_one_kernel_takes_every_elementwise_function_and_a_table_that_is_in_order():
    calls = [f"{name}(x)" for name, arity in ARITIES.items() if arity == 1 and name in FUNCTIONS]
    calls += ["arctan2(x, k)", "where(x < k, x, k)", "max(x, 0.25)", "x^k", "interp(x, knots, k * values)"]
    ode = {"states": {"x": {"initial": 0.2, "rate": f"k * ({' + '.join(calls)}) / 100"}}}
    every = Solved("k", yaml.safe_dump(ode), t=[1.0], knots=[0, 0.22, 1], values=[9, 3, 0])
    assert every.system.is_plain
    agree(every.compiled([[0.7]], 1)[0], slopes(every, np.array([0.7]), 1e-3), 1e-4)
    total = Solved(
        "k",
        "states: {x: {initial: 0, rate: 'interp(t, knots, k * values)'}}",
        t=[3],
        knots=[3, 0, 1],
        values=[0, 2, 4],
    )
    agree(total.compiled([[2]])[0], [14])


def both(solved, *theta):
    return solved(*theta), solved.compiled([theta])[0]


def one_state(rate, initial=0, **more):
    return yaml.safe_dump({"states": {"x": {"initial": initial, "rate": rate}}, **more})


@pytest.mark.parametrize(
    ("rate", "initial", "exact"),
    [
        ("-k * sqrt(x)", 4, lambda t: np.maximum(2 - t / 4, 0) ** 2),
        ("(1 - x)^k", 0, lambda t: 1 - np.maximum(1 - t / 2, 0) ** 2),
    ],
)
def test_a_root_of_a_state_comes_to_rest_at_zero(rate, initial, exact):
    t = np.array([1.0, 6, 12])
    for found in both(Solved("k", one_state(rate, initial), t=t), 0.5):
        assert found == pytest.approx(exact(t), abs=1e-6)


@pytest.mark.parametrize("effect", ["c^n / (1 + c^n)", "1 / (1 + (1 / c)^n)"])
def test_a_hill_term_outlasts_its_state(effect):
    ode = f"states: {{c: {{initial: 10, rate: -0.7 * c}}, x: {{initial: 0, rate: {effect}}}}}"
    hill, t = Solved("n", ode, t=[4, 96, 200]), np.array([4, 96, 200])

    def exact(n):
        return (np.log1p(10**n) - np.log1p((10 * np.exp(-0.7 * t)) ** n)) / (0.7 * n)

    agree(hill(1.5), exact(1.5))
    if effect.startswith("c"):
        agree(hill.compiled([[1.5], [1]], 1), [slopes(exact, np.array([n])) for n in (1.5, 1)], 1e-5)


def test_only_a_whole_power_has_a_base_that_truly_falls_below_zero():
    ode = "states: {c: {initial: 1, rate: -1}, x: {initial: 0, rate: c^n}}"
    power = Solved("n", ode, t=[3])
    found = power.compiled([[3], [1.5]])
    agree([power(3), found[0]], [[-3.75]] * 2)
    assert np.isnan([power(1.5), found[1]]).all()
    agree(Solved("n", ode.replace("c^n", "'where(c > 0, c^n, 0)'"), t=[3])(1.5), [0.4])


def test_rounding_puts_no_jump_before_its_row_and_no_row_before_the_start():
    ode = "{start: 0.1 * 7, states: {x: {initial: 1, rate: -x, add: {at: 'gap * arange(1, 6)', amount: 1}}}}"
    doses, t = Solved("gap", ode, t=[0.7, 1.4, 2.1, 2.8, 3.5]), 0.7 * np.arange(5)
    for found in both(doses, 0.7):
        agree(found, np.exp(-t) + np.cumsum(np.exp(-t)) - 1)
    wanted = [sum(j * np.exp(-0.7 * (i - j)) for j in range(1, i)) for i in range(1, 6)]
    agree(doses.compiled([[0.7]], 1)[0, :, 0], wanted)


def test_each_label_has_its_own_table_of_a_column():
    t, who = np.array([2.0, 0, 0, 4, 1, 3, 2]), list("babbaaa")
    warm = np.where(np.array(who) == "a", 10 + t, 30 - t)
    wanted = np.where(np.array(who) == "a", 10 * t + t**2 / 2, 30 * t - t**2 / 2)
    table = Solved("k", one_state("interp(t, times, k * warm)", by="who"), t=t, who=who, times="t", warm=warm)
    for found in both(table, 2):
        agree(found, 2 * wanted)
    ends = {"first": warm - t * np.sign(20 - warm), "last": warm + (4 - t) * np.sign(20 - warm)}
    ramp = Solved("k", one_state("k * interp(t, [0, 4], [first, last])", by="who"), t=t, who=who, **ends)
    agree(ramp(2), 2 * wanted)


@pytest.mark.parametrize(
    ("pulse", "area", "days"),
    [
        ("exp(-((hour - on) / 0.1)^2)", 0.1 * np.sqrt(np.pi), 6),
        ("abs(hour - on) < 0.1", 0.2, 365),
        ("exp(1e4 * (cos(2 * pi * (t - 8) / 24) - 1)) + 0 * on", 24 * i0e(1e4), 6),
        ("(cos(2 * pi * (t - 8) / 24) > cos(pi / 120)) + 0 * on", 0.2, 365),
    ],
)
def test_a_narrow_pulse_is_met_every_day(pulse, area, days):
    hour = {"hour": "t - 24 * floor(t / 24)"}
    agree(Solved("on", one_state(pulse, 1), define=hour, t=[24 * days])(8), [1 + days * area])


def test_the_hour_and_the_period_of_a_daily_pulse_have_derivatives():
    rate = "(on < t - (24 + tanh(d)) * floor(t / (24 + tanh(d))) < on + 0.5) - 0.02 * x"

    def exact(on, d):
        since = 140 - (24 + np.tanh(d)) * np.arange(6) - on
        return np.atleast_1d(np.expm1(0.01) / 0.02 * np.exp(-0.02 * since).sum())

    theta, pulses = np.array([8, -0.3]), Solved("on d", one_state(rate), t=[140])
    agree(pulses(*theta), exact(*theta))
    agree(pulses.compiled([theta], 1)[0], slopes(exact, theta), 1e-6)


def test_a_small_state_is_as_accurate_beside_a_vast_one():
    t = np.array([0.3, 1, 8])
    ode = """states:
        cells: {initial: 1e12, rate: 0.02 * cells}
        a: {initial: 1e-12, rate: -k * a^2 / 1e-12}
        x: {initial: 0, rate: 4e-12 - k * x^2 / 1e-12}"""
    for found in both(Solved("k", ode, "small", {"small": "a + x"}, t=t), 4):
        agree(found, 1e-12 * (1 / (1 + 4 * t) + np.tanh(4 * t)), 1e-6)


def test_numpy_follows_a_linear_oscillator_for_thousands_of_cycles():
    ode = "states: {x: {initial: 1, rate: 2 * pi * v - g * x}, v: {initial: 0, rate: -2 * pi * x - g * v}}"
    t = np.array([0.13, 2000.13])
    for each in (ode, ode.replace("2 * pi * v - g * x", "'sum([2 * pi * v, -g * x])'")):
        agree(Solved("g", each, t=t)(0.001), np.exp(-0.001 * t) * np.cos(2 * np.pi * t), 1e-10)
