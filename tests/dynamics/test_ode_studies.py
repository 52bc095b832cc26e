"""Whole studies with `ode`: their numbers, their checks of accuracy, and their mistakes."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import yaml
from scipy.integrate import solve_ivp
from scipy.optimize import minimize

from inference.bayes import search
from inference.errors import FormulaError, InvalidStudy
from inference.fit.global_fit import space_of
from inference.fit.search.forcing import forcing_grids
from inference.formula.tree import Name
from inference.frequentist.theory.hypotheses import HypothesisPair
from inference.likelihood.likelihood import Likelihood
from inference.likelihood.nll import BatchedNLL, same
from inference.model.build import build_model
from inference.model.effort import rough, with_more_effort
from inference.model.new_rows import TARGET, new_rows
from inference.model.simulate import batch_of
from inference.model.traced import jnp
from inference.model.work import solver_of
from inference.outputs.compute import compute
from inference.outputs.context import Context
from inference.outputs.load import load_study
from inference.outputs.ode_accuracy import with_accurate_solver
from inference.outputs.validation import check_study
from inference.pipeline.description import describe
from inference.pipeline.keys import Keys
from inference.report.inputs import differential_equations

DAYS = np.arange(1.0, 15)
# Influenza in a boarding school, 1978.
IN_BED = [3, 8, 26, 76, 225, 298, 258, 233, 189, 128, 68, 29, 14, 4]
EPIDEMIC = f"""
data: {{day: 1 + arange(14), n: {IN_BED}, schools: 1}}
parameters: {{beta: {{min: 0}}, gamma: {{min: 0}}}}
define: {{infections: beta * S * I / 763}}
ode:
  time: day
  states:
    S: {{initial: 762, rate: -infections}}
    I: {{initial: 1, rate: infections - gamma * I}}
model: {{n: poisson(schools * I)}}
"""
DECAY = """
data:
  t: [0, 1, 2, 0, 1, 3]
  who: [a, a, a, b, b, b]
  dose: [8, 8, 8, 4, 4, 4]
  y: [8.1, 4.7, 3.1, 3.8, 2.6, 0.8]
parameters: {k: {min: 0}}
ode:
  time: t
  by: who
  states:
    x: {initial: dose, rate: -k * x}
model: {y: "normal(x, 0.2)"}
outputs: {fit: {kind: estimate}}
"""


def infected(beta, gamma, times=DAYS):
    def rates(_, y):
        return [-beta * y[0] * y[1] / 763, beta * y[0] * y[1] / 763 - gamma * y[1]]

    return solve_ivp(rates, (0, 14), [762, 1], "DOP853", times, rtol=1e-11, atol=1e-11).y[1]


@pytest.fixture(scope="module")
def best():
    def nll(theta):
        return np.sum((mean := infected(*theta)) - IN_BED * np.log(mean))

    return minimize(nll, [1.7, 0.45], method="Nelder-Mead", options={"xatol": 1e-7, "fatol": 1e-10}).x


def test_an_epidemic_is_fitted_with_no_starts_and_drawn_as_a_curve(analyse, best):
    found = analyse(EPIDEMIC, kind="estimate")
    assert [found("estimate", "beta"), found("estimate", "gamma")] == pytest.approx(best, rel=1e-6)
    assert {row.status for row in found.rows} == {"ok"}
    assert "a stricter solve" in found.result.procedure
    (curve,) = (layer for layer in found.result.figures()[0].panels[0].layers if layer.mark == "line")
    assert len(curve.x) > 100 and curve.y == pytest.approx(infected(*best, curve.x), rel=1e-5)


def test_a_solver_that_is_too_rough_is_tightened(best):
    study = load_study(
        changed(
            EPIDEMIC, data__n=[n * 10**4 for n in IN_BED], data__schools=1e4, outputs__fit__kind="estimate"
        )
    )
    # At a tolerance of 3e-4. The program is that of any other effort.
    loose = Context(replace(study, ode_effort=-3), "fit")
    assert with_accurate_solver(loose)[0].study.ode_effort > -3
    estimates = [row.value for row in compute(loose).rows if row.quantity == "estimate"]
    assert estimates == pytest.approx(best, rel=1e-5)


def test_a_rate_that_jumps_with_a_state_gives_no_wrong_error(analyse):
    study = """
    data: {t: [1, 3, 4, 7, 9, 12], y: [2.1, 5.8, 8.1, 11.2, 11.8, 13.6]}
    parameters: {a: {min: 0, start: 2}}
    ode: {time: t, states: {x: {initial: 0, rate: "where(x < 10, a, 0.5)"}}}
    model: {y: "normal(x, 0.2)"}
    """
    row = analyse(study, kind="estimate").row("error", "a")
    assert row.status == "failed" and "jumps at `x < 10`" in row.note


def changed(text=DECAY, **paths):
    study = yaml.safe_load(text)
    for path, value in paths.items():
        *parents, key = path.split("__")
        place = study
        for parent in parents:
            place = place.setdefault(parent, {})
        place[key] = value
    return study


def test_each_label_has_a_curve_and_the_fit_is_that_of_the_closed_form(analyse):
    found, plain = analyse(DECAY, kind="estimate"), yaml.safe_load(DECAY)
    del plain["ode"], plain["data"]["who"]
    wanted = analyse(plain | {"define": {"x": "dose * exp(-k * t)"}}, kind="estimate")
    assert [row.value for row in found.rows] == pytest.approx([row.value for row in wanted.rows], rel=1e-8)
    lines = [layer for layer in found.result.figures()[0].panels[0].layers if layer.mark == "line"]
    for line, dose in zip(lines, [8, 4], strict=True):
        assert line.y == pytest.approx(dose * np.exp(-found("estimate", "k") * line.x), rel=1e-7)


def test_planned_data_have_the_information_of_the_closed_form(analyse):
    found = analyse(changed(data__y="planned"), kind="fisher", truth={"k": 0.5})
    t, dose = np.array([0, 1, 2, 0, 1, 3]), np.repeat([8, 4], 3)
    assert found("error", "k") == pytest.approx(0.2 / np.linalg.norm(dose * t * np.exp(-0.5 * t)), rel=1e-8)


def test_a_hypothesis_may_replace_a_definition_that_a_rate_reads():
    study = load_study(
        changed(
            define={"loss": "k * x"},
            ode__states__x__rate="-loss",
            hypotheses={"steady": {"define": {"loss": "k"}}},
        )
    )
    (line,) = build_model(study, "steady").evaluated(np.array([0.5]))
    assert line.distribution.mean() == pytest.approx([8, 7.5, 7, 4, 3.5, 2.5])


def test_new_rows_may_differ_in_what_the_equations_read():
    data = {"data__times": "t", "data__warmth": [1, 1, 1, 3, 3, 3], "data__boost": 1}
    study = changed(ode__states__x__rate="-k * boost * interp(t, times, warmth) * x", **data)
    at = {"t": [0.5, 7], "dose": [1, 10], "boost": [1, 2], "who": ["b", "a"]}
    new = new_rows(build_model(load_study(study)), "x", at)
    wanted = [p["dose"] * np.exp(-p["boost"] * {"a": 1, "b": 3}[p["who"]] * p["t"]) for p in new.points]
    assert new.evaluated(np.ones(1))[TARGET].mean() == pytest.approx(wanted, rel=1e-7)


MISTAKES = [
    ({"ode__states__x__rate": "-kk * x"}, "states.x.rate", "`kk`"),
    ({"ode__states__x__rate": "-k * x * w", "data__w": [1, 1, 1, 1, 2, 1]}, "states.x.rate",
     "`w`, which differs between the rows whose `who` is `b`"),
    ({"ode__states__x__rate": "-min(w, k) * x", "data__w": [5, 6, 7, 5, 6, 7]}, "states.x.rate",
     "`w`, which differs"),
    ({"ode__states__x__rate": "-k * x * t / max(t)"}, "states.x.rate", "name it under `data`"),
    ({"ode__states__x__rate": "-k * x / mean(x)"}, "states.x.rate", "its current value"),
    ({"ode__states__x__rate": "-k * interp(t, [0, 1], [1, 2, 3])"}, "states.x.rate", "3 in `ys`"),
    ({"ode__states__x__rate": "-k * interp(t, w, dose)", "data__w": [0, 1, 2, 3, 4, 5]}, "states.x.rate",
     "one table or one for each label"),
    ({"ode__states__x__rate": "-k * w", "data__times": "t", "define": {"w": "interp(t, times, dose)"},
      "model__y": "normal(x * w, 1)"}, "states.x.rate", "read `dose` itself"),
    ({"ode__by": None}, "states.x.initial", "name its column as `by`"),
    ({"ode__states__x__initial": "2 * x"}, "states.x.initial", "only a `rate` may"),
    ({"ode__states__x__rate": "-k * x * [1, 2]"}, "states.x.rate", "gives 2 values"),
    ({"ode__states__x__rate": "-k * lag(x, 0)"}, "states.x.rate", "`lag`"),
    ({"ode__states__x__add": {"at": [1, 2], "amount": [1, 2, 3]}}, "states.x.add", "one for each time"),
    ({"ode__states__x__add": {"at": -1, "amount": 1}}, "states.x.add", "before `start`"),
    ({"ode__states__x__add": {"at": "t", "amount": 1}}, "states.x.add.at", "as a list"),
    ({"ode__states__x__add": {"at": 1}}, "states.x.add", "amount"),
    ({"ode__states__k": {"initial": 1, "rate": 0}}, "states.k", "both `parameters` and `states`"),
    ({"ode__states__x__rates": "0"}, "states.x.rates", "rate"),
    ({"ode__start": 0.5}, "start", "The time 0 (row 1) is before `start`"),
    ({"ode__time": "k"}, "time", "must name a column of data"),
    ({"ode__time": "tt"}, "time", "`tt`"),
    ({"data__who": ["a", "b"]}, "by", "a label for each time"),
    ({"define": {"area": "integral(x, t, 0, 1)"}}, "time", "add a state"),
]  # fmt: skip


@pytest.mark.parametrize(("changes", "key", "words"), MISTAKES)
def test_a_mistake_is_explained_at_its_key(changes, key, words, tmp_path):
    (path := tmp_path / "study.yaml").write_text(text := yaml.safe_dump(changed(**changes), sort_keys=False))
    try:
        problems = check_study(load_study(path))
    except InvalidStudy as error:
        problems = error.problems
    problem = next(problem for problem in problems if words in f"{problem.cause} {problem.remedy}")
    assert text.splitlines()[problem.line - 1].strip().startswith(f"{key.rpartition('.')[2]}:")
    assert "#" not in problem.cause


def test_the_equations_enter_the_content_key_and_the_report():
    def key(**changes):
        return Keys("").task(load_study(changed(**changes)), "fit", {}).key

    others = [{"ode__states__x__rate": "-2 * k * x"}, {"ode__start": -1}, {"data__dose": [1] * 6}]
    assert len({key(), *(key(**changes) for changes in others)}) == 4
    assert key(ode__states__x__rate="-k*x") == key()
    described = describe(load_study(changed()))
    equations, words = differential_equations(described)
    assert "dx/dt" in equations.lines[0] and "for each who" in words and "dose" in described["data"]


def test_validation_loads_no_jax(tmp_path):
    (path := tmp_path / "study.yaml").write_text(f"{EPIDEMIC}outputs: {{fit: {{kind: estimate}}}}")
    code = "import sys, inference; inference.load(sys.argv[1]); sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code, path]).returncode == 0


def test_a_forcing_frequency_has_a_grid_up_to_half_a_cycle_a_row():
    study = """
    data: {t: 0.5 * arange(81), y: 0 * t}
    parameters: {period: {min: 0}, a: }
    ode: {time: t, states: {x: {initial: 0, rate: -sin(a * x) + a * sin(2 * pi * t / period)}}}
    model: {y: "normal(x, 1)"}
    outputs: {fit: {kind: estimate}}
    """
    model = build_model(load_study(yaml.safe_load(study)))
    ((element, periods),) = forcing_grids(model, space_of(model), model.example)
    cycles = np.sort(40 / periods)
    assert model.layout.names[element] == "period"
    assert cycles[0] < 0.25 and 40 < cycles[-1] < 41 and np.diff(cycles).max() < 0.25


def test_the_solver_is_checked_under_a_hypothesis_with_its_own_rate(analyse):
    study = """
    data: {t: 1 + arange(6), y: 1 / (1 + 0.5 * t)}
    parameters: {k: {min: 0.1, max: 2}}
    define: {loss: k * x}
    ode: {time: t, states: {x: {initial: 1, rate: -loss}}}
    model: {y: "normal(x, 0.01)"}
    hypotheses: {pairs: {define: {loss: k * x^2}}}
    """
    found = analyse(study, kind="estimate", under="pairs")
    assert found("estimate", "k") == pytest.approx(0.5, rel=1e-5)
    assert "a stricter solve" in found.result.procedure.partition("Under `pairs`")[2]


def test_absorption_and_elimination_may_always_trade_places(analyse):
    study = """
    parameters:
      {ka: {min: 0, start: 1}, ke: {min: 0, start: 0.1}, V: {min: 0, start: 0.5}, s: {min: 0, start: 1}}
    ode: {time: t, states: {g: {initial: 4, rate: -ka * g}, c: {initial: 0, rate: ka * g - ke * c}}}
    model: {y: "normal(c / V, s)"}
    """
    t, rng = np.array([0.25, 0.5, 1, 2, 3.5, 5, 7, 9, 12, 24]), np.random.default_rng(0)
    for ka in np.linspace(2, 6, 8):
        y = 8 * ka / (ka - 0.08) * (np.exp(-0.08 * t) - np.exp(-ka * t)) + rng.normal(0, 0.4, 10)
        assert analyse(study, {"t": t, "y": y}, kind="estimate").row("estimate", "ka").status == "multimodal"


SWITCH = """
data: {t: 1 + arange(6), y: {planned: 6}}
parameters: {k: {min: 0}}
ode: {time: t, states: {x: {initial: 1, rate: "-where(x > 0.5, k * x, %s)"}}}
model: {y: "normal(x, 0.01)"}
"""


def test_planned_data_give_a_forecast_through_a_kink_but_not_through_a_jump(analyse):
    (row,) = analyse(SWITCH % "0.1 * x", kind="fisher", truth={"k": 0.5}).rows
    assert row.status == "failed" and "Smooth the jump" in row.note
    t, k = np.arange(1.0, 7), 0.5
    slopes = np.where(t < np.log(2) / k, -t * np.exp(-k * t), -t / 2)
    found = analyse(SWITCH % "k / 2", kind="fisher", truth={"k": k})
    assert found("error", "k") == pytest.approx(0.01 / np.linalg.norm(slopes), rel=1e-4)


@pytest.mark.parametrize(
    "output",
    [
        {"kind": "fisher", "truth": {"beta": 1.7, "gamma": [0.4, 0.5]}},
        {"kind": "simulate", "truth": {"beta": 1.7, "gamma": 0.4}},
        {"kind": "recovery", "estimate": "fixed", "truth": {"beta": 1.7}},
        {
            "kind": "power",
            "test": "same",
            "truth": {"gamma": 0.4},
            "solve": {"for": "truth.beta", "between": [1, 2]},
        },
    ],
)
def test_the_solver_is_tightened_at_the_truth_of_planned_data(output):
    others = {
        "fixed": {"kind": "estimate", "under": {"gamma": 0.4}},
        "same": {"kind": "test", "h0": {"beta": 1}},
    }
    study = load_study(
        changed(EPIDEMIC, data__n="planned", data__schools=1e4, outputs={**others, "it": output})
    )
    context, words = with_accurate_solver(Context(replace(study, ode_effort=-3), "it"))
    assert context.study.ode_effort > -3 and "About the truth" in words


def test_chaotic_equations_are_not_simulated_past_their_accuracy(analyse):
    study = """
    data: {t: [%s], u: {planned: 1}}
    parameters: {r: }
    ode:
      time: t
      states:
        x: {initial: 1, rate: 10 * (y - x)}
        y: {initial: 1, rate: x * (r - z) - y}
        z: {initial: 20, rate: x * y - 8 * z / 3}
    model: {u: "normal(x, 0.1)"}
    """
    assert {row.status for row in analyse(study % 2, kind="simulate", truth={"r": 28}).rows} <= {"ok"}
    (row,) = analyse(study % 45, kind="simulate", truth={"r": 28}).rows
    assert row.status == "failed" and "near the truth" in row.note


def test_a_posterior_is_searched_once_and_agrees_with_a_grid(analyse, monkeypatch):
    study = """
    data: {t: 1 + arange(5), y: [0.66, 0.52, 0.37, 0.35, 0.27]}
    parameters: {k: {min: 0}}
    ode: {time: t, states: {x: {initial: 1, rate: -k * x^2}}}
    model: {y: "normal(x, 0.05)"}
    priors: {k: "normal(0.2, 0.3)"}
    """
    screens, screen = [], search.screen
    monkeypatch.setattr(search, "screen", lambda *given: screens.append(given) or screen(*given))
    found, k = analyse(study, kind="posterior"), np.linspace(0, 2, 4001)
    misses = 1 / (1 + k[:, None] * np.arange(1, 6)) - yaml.safe_load(study)["data"]["y"]
    weights = np.exp(-0.5 * ((misses**2).sum(axis=1) / 0.05**2 + ((k - 0.2) / 0.3) ** 2))
    assert found("mean", "k") == pytest.approx(np.average(k, weights=weights), rel=1e-5)
    assert len(screens) == 1


def test_a_change_of_effort_moves_the_compiled_likelihood_by_its_tolerance(best):
    model = build_model(load_study(changed(EPIDEMIC, outputs__fit__kind="estimate")))
    mean = infected(*best)
    exact = np.sum(mean - IN_BED * np.log(mean))

    def miss(each):
        nll = BatchedNLL(Likelihood(each), batch_of(each.data), same(1)).objective("scoring")
        return abs(nll(best[:, None], same(1))[0][0] - nll(np.zeros((2, 1)), same(1))[0][0] - exact + at_rest)

    at_rest, strictest = len(IN_BED), with_more_effort(model, 5)
    assert miss(strictest) < 1e-7 and miss(model) < 1e-6 and miss(model) < miss(rough(model)) < 1e-2
    assert with_more_effort(strictest, 1) is strictest


def means(study, *theta, under="full"):
    (line,) = build_model(load_study(study), under).evaluated(np.array(theta, float))
    return line.distribution.mean()


PULSES = """
data: {t: [120, 144], y: [3.5, 4]}
parameters: {a: {min: 0}, tau: {fixed: 24}, t0: {fixed: 0}}
ode: {time: t, start: t0, states: {x: {initial: 1, rate: "a * (8 < t - tau * floor(t / tau) < 8.5)"}}}
model: {y: "normal(x, 0.1)"}
outputs: {fit: {kind: estimate}}
"""


def test_daily_steps_are_found_from_fixed_parameters_and_from_the_lowest_start():
    assert means(changed(PULSES), 1, 24, 0) == pytest.approx([3.5, 4])
    twice = changed(PULSES, outputs__toys={"kind": "simulate", "truth": {"a": 1, "tau": 12}})
    assert means(twice, 1, 12, 0) == pytest.approx([6, 7])
    assert means(changed(PULSES, parameters__t0={"min": -50, "max": 9}), 1, 24, -48) == pytest.approx(
        [4.5, 5]
    )
    with pytest.raises(InvalidStudy, match="`start` has no lower limit"):
        means(changed(PULSES, parameters__t0={"max": 9}), 1, 24, 0)


def test_a_free_period_needs_limits_and_leaves_its_hypotheses_nested():
    study = load_study(changed(PULSES, parameters__tau={"min": 20, "max": 30}))
    full = build_model(study)
    assert HypothesisPair(build_model(study, {"tau": 24}), full, full).nested
    with pytest.raises(InvalidStudy, match="Give its period a `min`"):
        means(changed(PULSES, parameters__tau={"min": 0}), 1, 24, 0)


def test_the_strictest_solves_step_over_no_pulse():
    rate = "a * (cos(2 * pi * (t - 8) / tau) > cos(pi / 48))"
    free = changed(PULSES, parameters__tau={"min": 20, "max": 30}, ode__states__x__rate=rate)
    model, theta = build_model(replace(load_study(free), ode_effort=2)), np.array([1.0, 24, 0])
    assert model.evaluated(theta)[0].distribution.mean() == pytest.approx([3.5, 4])
    # Outside a program, the kernel has arguments that it does not read.
    found = model.compile({"x": Name("x")}).vector(jnp, jnp.asarray(theta), {})
    assert np.asarray(found) == pytest.approx([3.5, 4])


def test_a_parameter_that_only_moves_an_unplaced_step_fails_the_fit(analyse):
    study = """
    data: {t: [1, 3, 6, 9], y: [2, 6, 8, 8]}
    parameters: {a: {min: 0, start: 2}, end: {min: 10, max: 30, start: 16}}
    ode: {time: t, states: {x: {initial: 0, rate: "a * (t^2 < end)"}}}
    model: {y: "normal(x, 0.1)"}
    """
    assert "A rate jumps at" in analyse(study, kind="estimate").row("error", "a").note


def test_a_dosing_table_is_matched_to_the_labels_or_refused():
    rows = {"id": ["a", "b", "c"], "t": [2, 4, 4], "y": [1, 1, 1]}
    doses = {"id": ["b", "a", "b"], "when": [1, 1, 3], "amt": [50, 100, 7]}
    study = changed(
        data={"obs": {"table": rows}, "doses": {"table": doses}},
        ode__by="obs.id",
        ode__states__x={"initial": 0, "rate": "-k * x", "add": {"at": "when", "amount": "amt"}},
    )
    with pytest.raises(InvalidStudy, match=r"\(doses.id == obs.id\)"):
        load_study(study)
    study["ode"]["states"]["x"]["add"]["amount"] = "amt * (doses.id == obs.id)"
    wanted = [100 * np.exp(-1), 50 * np.exp(-3) + 7 * np.exp(-1), 0]
    assert means(study, 1) == pytest.approx(wanted)
    new = new_rows(build_model(load_study(study)), "x", {"t": [4], "obs.id": ["b", "c", "a"]})
    assert new.evaluated(np.ones(1))[TARGET].mean() == pytest.approx([wanted[1], 0, 100 * np.exp(-3)])


@pytest.mark.parametrize(
    ("amount", "stops", "last"),
    [
        ("amt * (doses.id == obs.id) * k", 2, 0),
        ("where(doses.id == obs.id, amt, 0)", 2, 0),
        ("amt * (doses.id == obs.id) + 1", 4, 4),
    ],
)
def test_a_label_stops_only_at_the_doses_that_reach_it(amount, stops, last):
    rows = {"id": ["a", "b", "c"], "t": [5, 5, 5], "y": [1, 1, 1]}
    doses = {"id": ["b", "a", "b", "a"], "when": [1, 2, 3, 4], "amt": [50, 100, 7, 1]}
    study = changed(
        data={"obs": {"table": rows}, "doses": {"table": doses}},
        ode__by="obs.id",
        ode__states__x={"initial": 0, "rate": "0 * k", "add": {"at": "when", "amount": amount}},
    )
    assert means(study, 1) == pytest.approx(np.array([101, 57, 0]) + last)
    assert solver_of(build_model(load_study(study))).extent == (1 + stops, 3)


def test_a_new_row_before_the_start_is_refused_or_spoils_no_other():
    at = {"t": [-1, 1], "dose": [8]}
    with pytest.raises(FormulaError, match="-1 is before the `start`"):
        new_rows(build_model(load_study(changed())), "x", at)
    free = changed(parameters__t0={"max": 0}, ode__start="t0", ode__states__x__rate="-k * x^2")
    found = new_rows(build_model(load_study(free)), "x", at).evaluated(np.array([1.0, 0]))[TARGET].mean()
    assert found == pytest.approx([np.nan, 8 / 9], nan_ok=True)


def test_a_pulse_past_the_data_reaches_the_prediction(analyse):
    """Its width in time is 0.014, and the decay is too slow to matter."""
    rate = "exp(-((sqrt(t + 1) - 7) / 0.001)^2) - 1e-12 * x^2"
    study = {
        "parameters": {"level": None},
        "ode": {"time": "t", "states": {"x": {"initial": 1, "rate": rate}}},
        "model": {"y": "normal(level + x, 0.1)"},
    }
    found = analyse(study, {"t": [1, 2], "y": [1, 1]}, kind="predict", at={"t": [52]})
    assert found("mean") == pytest.approx(1 + 0.014 * np.sqrt(np.pi))


def test_equations_that_read_no_parameter(analyse):
    t, y = np.arange(1.0, 5), np.array([0.5, 0.35, 0.22, 0.2])
    study = {
        "parameters": {"a": None},
        "ode": {"time": "t", "states": {"x": {"initial": 1, "rate": "-x^2"}}},
        "model": {"y": "normal(a * x, 0.1)"},
    }
    x = 1 / (1 + t)
    assert analyse(study, {"t": t, "y": y}, kind="estimate")("estimate") == pytest.approx(x @ y / (x @ x))


def test_a_resized_design_keeps_the_solvers_effort():
    study = {
        "data": {"d": {"table": {"t": [1, 2], "y": [0.5, 0.3]}}},
        "parameters": {"k": {"min": 0}},
        "ode": {"time": "t", "states": {"x": {"initial": 1, "rate": "-k * x^2"}}},
        "model": {"y": "normal(x, 0.1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    assert replace(load_study(study), ode_effort=2).resized("d", None, 5).ode_effort == 2
