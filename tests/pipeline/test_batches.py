"""Sweep points that are computed together get what each would get alone."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from greenlet import getcurrent
from scipy import stats

from inference.errors import InvalidStudy
from inference.model.build import build_model
from inference.model.side_by_side import MOST_HELD
from inference.model.structure import is_tame
from inference.numerics.lockstep import in_lockstep, lockstep_map, together
from inference.outputs.compute import compute
from inference.outputs.context import Context
from inference.outputs.load import open_points
from inference.outputs.validation import check_study
from inference.pipeline import clean, worker
from inference.pipeline.keys import Keys
from inference.store import Results, Run

X = np.arange(12.0)
TWO_PEAKS = np.random.default_rng(1).poisson(
    4 + 9 * np.exp(-((X - 3) ** 2) / 2) + 8 * np.exp(-((X - 8) ** 2) / 2)
)
# Rival maxima, and a height at its limit.
HARD = {
    "data": {"x": X.tolist(), "n": TWO_PEAKS.tolist(), "background": 4},
    "parameters": {"height": {"min": 0}, "place": {"min": 0, "max": 11}},
    "model": {"n": "poisson(height * exp(-(x - place)^2 / 2) + background)"},
    "outputs": {
        "fit": {"kind": "estimate"},
        "range": {"kind": "interval", "method": "profile", "of": "height"},
        "seen": {"kind": "test", "h0": {"height": 3}, "via": "asymptotic"},
    },
    "sweep": {"data.background": [0.5, 4, 6, 9, 40]},
}
SIZES = [2, 3, 7, 32, 33, 90]


def rows_at(points, output, chosen, is_pooled=True):
    found = {}

    def one(number):
        point = points.of(output)[number]
        found[number] = compute(Context(points.study(point), output, point, is_pooled=is_pooled)).rows

    in_lockstep(partial(one, number) for number in chosen)
    return found


def test_like_requests_share_a_call_and_an_error_goes_to_its_own_task():
    calls, found = [], {}

    def inverses(numbers):
        calls.append(len(numbers))
        return [1 / number for number in numbers]

    def task(number):
        try:
            found[number] = together(inverses, "second", together(inverses, "first", number) - 0.5)
        except ZeroDivisionError:
            found[number] = None

    in_lockstep(partial(task, number) for number in (1, 2, 4))
    assert found == {1: 2, 2: None, 4: -4}
    assert calls == [3, 3, 1, 1, 1]


def test_a_map_in_lockstep_keeps_its_order_and_begins_only_what_can_share_a_call():
    calls, begun = [], []

    def doubled(numbers):
        calls.append(numbers)
        return [2 * number for number in numbers]

    def task(number):
        begun.append(number)
        return together(doubled, None, number) if number % 2 else number

    found = lockstep_map(task, range(9), 4)
    assert next(found) == 0 and begun == [0]
    assert list(found) == [2, 2, 6, 4, 10, 6, 14, 8]
    assert calls == [(1, 3), (5, 7)]


@pytest.mark.parametrize("output", HARD["outputs"])
def test_hard_points_get_the_same_bits_in_any_company_and_the_same_verdicts_as_alone(output):
    points = open_points(HARD, {}, False)
    batch = rows_at(points, output, range(5))
    assert rows_at(points, output, [4, 1]) == {1: batch[1], 4: batch[4]}
    for number, rows in rows_at(points, output, range(5), is_pooled=False).items():
        for alone, pooled in zip(rows, batch[number], strict=True):
            assert (pooled.quantity, pooled.status, pooled.note) == (alone.quantity, alone.status, alone.note)
            assert pooled.value == (alone.value and pytest.approx(alone.value, rel=1e-5, abs=1e-7))
    if output == "fit":
        assert {"ok", "multimodal", "boundary"} <= {r.status for s in batch.values() for r in s}


COUNTS = [47, 44, 31, 35, 22, 25, 17, 19, 12, 14, 13, 8]
# Each has points that are regular, and some that are not.
EASY = {
    "decay": {
        "data": {"x": X.tolist(), "n": COUNTS, "background": 3},
        "parameters": {"height": {"min": 0}, "tau": {"min": 0}},
        "model": {"n": "poisson(height * exp(-x / tau) + background)"},
        "sweep": {"data.background": [0, 1, 2.5, 6, 90]},
    },
    "line": {
        "data": {"x": X.tolist(), "y": np.log(COUNTS).tolist()},
        "parameters": {"a": None, "b": {"max": -0.1}, "sigma": {"min": 0}},
        "model": {"y": "normal(a + b * x, sigma)"},
        "sweep": {"data.y[11]": [1, 2, 2.5, 3, 9]},
    },
    "doses": {
        "data": {"dose": [0.5, 1, 2, 4, 8, 16], "died": [3, 4, 9, 17, 27, 35]},
        "parameters": {"a": None, "b": None, "natural": {"fixed": 0}},
        "model": {"died": "binomial(40, natural + (1 - natural) * logistic(a + b * log(dose)))"},
        "sweep": {"parameters.natural.fixed": [0, 0.02, 0.05, 0.1, 0.95]},
    },
}


@pytest.mark.parametrize("name", EASY)
def test_regular_points_found_as_arrays_get_what_the_whole_search_gives(name, monkeypatch):
    from inference.fit import global_fit

    points = open_points({**EASY[name], "outputs": {"fit": {"kind": "estimate"}}}, {}, False)
    searched, search = [], global_fit.maximum_of
    monkeypatch.setattr(global_fit, "maximum_of", lambda *given: searched.append(1) or search(*given))
    batch = rows_at(points, "fit", range(5))
    assert len(searched) <= 2
    assert rows_at(points, "fit", [3, 0]) | rows_at(points, "fit", [2]) == {n: batch[n] for n in (0, 2, 3)}
    for number, rows in rows_at(points, "fit", range(5), is_pooled=False).items():
        for alone, pooled in zip(rows, batch[number], strict=True):
            assert (pooled.quantity, pooled.status, pooled.note) == (alone.quantity, alone.status, alone.note)
            assert pooled.value == (alone.value and pytest.approx(alone.value, rel=1e-6, abs=1e-7))
    assert {row.status for row in batch[4]} != {"ok"}


@pytest.mark.parametrize(
    "sweep",
    [
        {"data.scale": [1, 2, 0, 3]},
        {"data.cut": [1.5, -9, 9, 2.5], "data.y[0]": [1, 2]},
        {"data.top": [3, 4], "data.scale": [1, 0]},
        {"data.first": [1, 2, 3]},
        {"data.x": [[1, 2, 3], [3, 1, 2], 2, "arange(3)"]},
        {"data.scale": [1, 0], "parameters.f.fixed": [0.5, 1, 0]},
        {"parameters.f.fixed": [0.5, 0.25, 1, 0, "1 / 3", 2]},
    ],
)
@pytest.mark.parametrize("switch", ["c", "where(x > cut, c, 0)"])
def test_a_point_derived_from_an_earlier_one_is_what_a_full_build_gives(sweep, switch):
    study = {
        "data": {
            "x": [1, 2, 3],
            "y": [1, 2, 4],
            "scale": 1,
            "cut": 2,
            "top": 3,
            "first": 1,
            "half": "first / 2",
        },
        "parameters": {"a": {"max": "top"}, "b": None, "c": None, "f": {"fixed": 0.5}},
        "model": {"y": f"normal(a + half + scale * b * x + (1 - f) * {switch} + 0 * cut, 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
        "sweep": sweep,
    }
    points, keys = open_points(study, {}, False), Keys("")
    for point in points.of("fit"):
        derived, built = points.study(point), open_points(study, {}, False).study(point)
        assert keys.task(derived, "fit", point) == Keys("").task(built, "fit", point)
        quick, whole = Context(derived, "fit").model(), build_model(built)
        for part in ("lower", "upper", "example", "dropped"):
            assert np.array_equal(getattr(quick, part), getattr(whole, part))
        assert quick.facts is whole.facts
        assert quick.log_likelihood(whole.example) == whole.log_likelihood(whole.example)


@pytest.mark.parametrize(
    ("sweep", "cause"),
    [
        ({"data.n[0]": [1, 2, -1]}, "is impossible under"),
        ({"data.edges[1]": [1, 1.5, 7]}, "edges"),
        ({"data.pick": [0, 1, 2]}, "is outside"),
    ],
)
def test_a_faulty_point_is_refused_at_its_line_though_it_follows_from_a_sound_one(bench, sweep, cause):
    bench.write(
        data={"n": [3, 4], "edges": [0, 1, 2], "pick": 0},
        parameters={"s": {"min": 0, "size": 2}, "mu": None},
        model={"n": "poisson(s[pick] * binned(normal(mu, 1), edges))"},
        sweep=sweep,
    )
    with pytest.raises(InvalidStudy) as refusal:
        bench.planner()
    (problem,) = refusal.value.problems
    assert cause in problem.cause and problem.cause.startswith("At data.")
    assert bench.path.read_text().splitlines()[problem.line - 1].startswith("  n: poisson")


@pytest.mark.parametrize(("value", "cause"), [(3, "outside the limits"), (-1, "sigma must be positive")])
def test_a_faulty_fixed_value_is_refused_after_sound_ones(bench, value, cause):
    bench.write(
        parameters={"mu": None, "scale": {"fixed": 1, "max": 2}},
        model={"x": "normal(mu, scale * sigma)"},
        sweep={"parameters.scale.fixed": [1, 1.5, 2, value]},
    )
    with pytest.raises(InvalidStudy, match=f"At parameters.scale.fixed = {value}: .*{cause}"):
        bench.planner()


def test_a_sweep_of_a_fixed_value_gives_the_closed_form_at_each_point(bench):
    slopes = [0, 0.5, -2, 1]
    bench.write(
        parameters={"mu": None, "slope": {"fixed": 7}, "extra": None},
        model={"x": "normal(mu + slope * sigma + (1 - slope) * extra * (sigma > 1), 1)"},
        outputs={"fit": {"kind": "estimate", "of": ["mu"]}},
        sweep={"parameters.slope.fixed": slopes},
    )
    bench.run_here()
    # At a slope of 1, `extra` drops out and no longer takes up the last row.
    wanted = [1.5 - 0.75 * slope for slope in slopes[:3]] + [(7 - 3.5) / 3]
    assert [float(row["value"]) for row in bench.rows(quantity="estimate")] == pytest.approx(wanted)


@pytest.mark.parametrize("order", [("held", "idle"), ("idle", "held")])
def test_a_parameter_that_is_idle_in_one_output_of_a_batch_is_not_so_in_another(order):
    study = {
        "data": {"x": [0, 1, 2], "y": [1, 2, 6], "shift": 0},
        "parameters": {"a": None, "s": None, "m": None},
        "model": {"y": "normal(a + shift + s * (x - m)^2, 0.1)"},
        "hypotheses": {"held": {"fix": {"s": 0, "m": 5}}, "idle": {"fix": {"s": 0}}},
        "outputs": {name: {"kind": "estimate", "of": ["m"], "under": name} for name in order},
        "sweep": {"data.shift": [0, 1]},
    }
    points, point = open_points(study, {}, False), {"data.shift": 1}
    contexts = [Context(points.study(point), name, point, is_pooled=True) for name in order]
    found = dict(zip(order, (result.rows[0] for result in lockstep_map(compute, contexts, 2)), strict=True))
    assert (found["held"].value, found["held"].status) == (5, "ok")
    assert (found["idle"].value, found["idle"].status) == (None, "unidentified")


def test_definitions_of_pooled_points_have_their_own_constants_and_closed_forms():
    study = {
        "data": {"y": [1, 2, 6], "power": 1, "grid": [1, 2]},
        "parameters": {"mu": None},
        "define": {"bent": "grid * mu^power"},
        "model": {"y": "normal(mu, 0.3)"},
        "outputs": {"fit": {"kind": "estimate", "of": ["bent"]}},
        "sweep": {"data.grid": [[1, 2], [4, 5, 6]], "data.power": [1, 2, -0.5]},
    }
    points = open_points(study, {}, False)
    batch = rows_at(points, "fit", range(6))
    assert rows_at(points, "fit", [4]) == {4: batch[4]}
    for number, point in enumerate(points.of("fit")):
        grid, power = np.array(point["data.grid"]), point["data.power"]
        found = [[row.value for row in batch[number] if row.quantity == q] for q in ("estimate", "error")]
        error = abs(power) * 3.0 ** (power - 1) * 0.3 / np.sqrt(3)
        assert np.array(found) == pytest.approx(np.outer([3.0**power, error], grid))


def test_a_thread_leaves_no_greenlet_behind():
    def ask(number):
        together(list, None, number)
        return getcurrent()

    with ThreadPoolExecutor(1) as pool:
        used = pool.submit(lambda: list(lockstep_map(ask, range(3), 3))).result()
        assert len(set(used)) == 3 and all(task.dead for task in used)


def test_points_with_much_data_do_not_wait_for_each_other():
    def counts(events):
        study = {
            "data": {"x": f"linspace(0, 1, {events})", "cut": 0, "n": "sum(x > cut)"},
            "parameters": {"s": {"min": 0}},
            "model": {"n": "poisson(s)"},
            "outputs": {"fit": {"kind": "estimate"}},
            "sweep": {"data.cut": [0.1, 0.2, 0.3]},
        }
        points, begun = open_points(study, {}, False), []
        checked = lockstep_map(lambda p: begun.append(p) or check_study(points.study(p)), points.shared, 3)
        assert next(checked) == []
        return len(begun)

    assert (counts(100), counts(MOST_HELD + 1)) == (3, 1)


def test_a_theta_that_suited_earlier_points_excuses_no_impossible_one(bench):
    bench.write(
        data={"x": [10, 20, 40]},
        parameters={"top": {"min": 0, "max": 60}},
        model={"x": "uniform(0, top)"},
        sweep={"data.x[2]": [*np.linspace(31, 59, 200).tolist(), 61]},
    )
    with pytest.raises(InvalidStudy, match=r"At data.x\[2\] = 61: .* is impossible"):
        bench.planner()


def test_a_swept_nan_does_not_free_a_fixed_parameter(bench):
    bench.write(sweep={"parameters.mu.fixed": [1, float("nan")]})
    with pytest.raises(InvalidStudy, match="missing"):
        bench.planner()


def test_a_point_whose_data_determine_nothing_is_told_from_its_neighbours():
    study = {
        "data": {"x": [0, 1], "y": [1, 4]},
        "parameters": {"a": None, "b": None},
        "model": {"y": "normal(a + b * x, 1)"},
        "outputs": {"fit": {"kind": "estimate", "of": ["b"]}},
        "sweep": {"data.x[0]": [0, 1, 1 - 1e-6, 2]},
    }
    found = rows_at(open_points(study, {}, False), "fit", range(4))
    assert [found[n][0].status for n in range(4)] == ["ok", "unidentified", "ok", "ok"]
    assert [found[n][0].value for n in (0, 2, 3)] == pytest.approx([3, 3e6, -3])


@pytest.mark.parametrize("is_pooled", [True, False])
@pytest.mark.parametrize("mean", ["poisson(exp(a + b * x + c * x))", "binomial(2, logistic(a + b * x + c))"])
def test_aic_counts_the_rank_of_the_design_however_far_a_separated_fit_runs(mean, is_pooled):
    study = {
        "data": {"x": [0, 1, 2, 3, 4, 5], "n": [1, 0, 1, 2, 1, 2]},
        "parameters": {"a": None, "b": None, "c": None},
        "model": {"n": mean},
        "outputs": {"fit": {"kind": "estimate"}},
        "sweep": {"data.n": [[0, 0, 0, 0, 0, 1], [0, 0, 0, 0, 0, 2], [0, 0, 1, 2, 2, 2], [0, 0, 0, 0, 1, 2]]},
    }
    for rows in rows_at(open_points(study, {}, False), "fit", range(4), is_pooled).values():
        found = {row.quantity: row.value for row in rows}
        assert found["aic"] == pytest.approx(2 * 2 - 2 * found["log_likelihood"])


def test_a_point_whose_number_becomes_a_matrix_gets_a_program_of_its_own():
    study = {
        "data": {"y": [1, 2], "shared": [[2, 1], [1, 2]], "distance": 1},
        "parameters": {"length": {"min": 0}},
        "model": {"y": "mvnormal(0, shared * exp(-distance / length))"},
        "outputs": {"fit": {"kind": "estimate"}},
        "sweep": {"data.distance": [1, [[0, 1], [1, 0]]]},
    }
    for point, at_point, _ in open_points(study, {}, False):
        covariance = np.array([[2, 1], [1, 2]]) * np.exp(-np.array(point["data.distance"]))
        found = Context(at_point, "fit").model().log_likelihood(np.ones(1))
        assert found == pytest.approx(stats.multivariate_normal([0, 0], covariance).logpdf([1, 2]))


def test_groups_of_unequal_sizes_share_one_program_and_get_their_closed_forms(monkeypatch):
    from inference.likelihood import guard

    monkeypatch.setattr(guard, "VERDICTS", programs := {})
    rng, group = np.random.default_rng(2), np.repeat(np.arange(len(SIZES)), SIZES)
    y, control = rng.normal(group, 1), rng.normal(0, 1, 50)
    study = {
        "data": {"runs": {"table": {"y": y.tolist(), "group": group.tolist()}}, "control": control.tolist()},
        "parameters": {"mu": None, "offset": None},
        "define": {"double": "2 * mu"},
        "model": {"y": "normal(mu + offset, 1)", "control": "normal(offset, 1)"},
        "outputs": {"fit": {"kind": "estimate", "of": ["double"]}},
        "sweep": {"each": "runs.group"},
    }
    found = rows_at(open_points(study, {}, False), "fit", range(len(SIZES)))
    for number, size in enumerate(SIZES):
        estimate, error, *_ = (row.value for row in found[number])
        assert estimate == pytest.approx(2 * (y[group == number].mean() - control.mean()), rel=1e-9)
        assert error == pytest.approx(2 * np.sqrt(1 / size + 1 / 50), rel=1e-9)
    assert sorted(kind for kind, *_ in programs) == ["hessian", "scoring"]


@pytest.fixture
def swept(bench, monkeypatch):
    monkeypatch.setattr(worker, "BATCH_SECONDS", 1e6)
    bench.write(sweep={"data.shift": list(range(30))})
    return bench


def test_a_batch_has_one_file_and_damage_costs_only_the_results_that_it_touches(swept):
    assert len(swept.run_here()) == 30
    summary, files = swept.summary(), list(swept.results.glob(".store/batches/*"))
    assert len(files) == 2
    files[0].write_bytes(files[0].read_bytes()[:-1])
    assert len(swept.run_here()) == 1
    files[1].write_bytes(b"\0" + files[1].read_bytes())
    assert len(swept.run_here()) in (8, 21)
    assert swept.summary() == summary and not swept.run_here()


def test_an_interrupted_sweep_resumes_and_new_points_leave_the_old_ones(swept, monkeypatch):
    write = Results.write

    def interrupted(self, records, lasting=True):
        write(self, records, lasting)
        if len(records) > 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Results, "write", interrupted)
        swept.run_here()
    assert len(swept.run_here()) == 21
    rows = swept.rows()
    swept.write(sweep={"data.shift": [*range(30), 0.5, 1.5]})
    assert len(swept.run_here()) == 2 and swept.rows()[: len(rows)] == rows


def test_clean_takes_unused_results_out_of_a_batch(swept):
    swept.run_here()
    swept.write(sweep={"data.shift": list(range(0, 30, 2))})
    swept.run_here()
    folder = swept.planner().folder
    unused = clean.unused(folder, trust=False)
    assert "results: 15;" in clean.describe(unused)
    opened = Run.open(folder.path)
    before = list(opened.rows())
    clean.remove(folder, unused)
    assert list(opened.rows()) == before
    assert not clean.unused(folder, trust=False) and not swept.run_here()
    swept.write(sweep={"data.shift": list(range(30))})
    assert len(swept.run_here()) == 15


def test_one_bad_point_fails_alone(swept, monkeypatch):
    def fragile(context):
        result = compute(context)
        if context.point["data.shift"] == 20:
            raise ValueError
        return result

    monkeypatch.setattr("inference.outputs.compute.compute", fragile)
    swept.run_here()
    assert {row["data.shift"] for row in swept.rows(status="failed")} == {"20"}
    assert len(swept.rows(quantity="estimate", status="ok")) == 29


def test_points_that_turn_out_to_need_toys_get_them_one_by_one(swept, monkeypatch):
    def some_with_toys(context):
        if context.point["data.shift"] >= 5:
            list(context.repeat("toys", lambda rng: {"sum": rng.random()}, range(2)))
        return compute(context)

    monkeypatch.setattr("inference.outputs.compute.compute", some_with_toys)
    swept.run_here()
    assert len(swept.rows(quantity="estimate", status="ok")) == 30
    assert len(list(swept.results.glob(".store/tasks/*"))) == 26
    assert not list(swept.results.glob(".store/checkpoints/*"))


def test_models_share_what_follows_from_their_form_and_nothing_that_follows_from_their_numbers():
    study = {
        "data": {"x": [1, 2, 3], "y": [1, 2, 4], "shift": 0, "count": 1},
        "parameters": {"a": {"min": 0}, "b": {"min": 0}},
        "define": {"first": "sum((a * x)[:count])"},
        "model": {"y": "normal(a / (b + (x + shift)), 1)"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    base = open_points(study, {}, False).study({})
    near, far = (build_model(base.with_changes({"data.shift": s, "data.count": s % 3})) for s in (1, -10))
    assert near.formulas.program is far.formulas.program and near.facts is far.facts
    assert is_tame(near) and not is_tame(far)
    for model, shift, first in ((near, 1, 1), (far, -10, 3)):
        theta, residuals = np.ones(2), 1 / (np.array([2, 3, 4]) + shift) - [1, 2, 4]
        assert model.log_likelihood(theta) == pytest.approx(stats.norm.logpdf(residuals).sum())
        assert model.values_of(model.quantities(["first"])).vector(np, theta, model.data) == [first]


@pytest.mark.parametrize("centre", ["0", "mean(y)"])
def test_padding_leaves_the_posterior_mode_of_each_group_as_it_is(centre):
    group = np.repeat([0, 1], [6, 9])
    y = np.random.default_rng(3).normal(2, 1, 15)
    study = {
        "data": {"runs": {"table": {"y": y.tolist(), "group": group.tolist()}}},
        "parameters": {"mu": None},
        "model": {"y": "normal(mu, 1)"},
        "priors": {"mu": f"normal({centre}, 1)"},
        "outputs": {"fit": {"kind": "estimate", "method": "map"}},
        "sweep": {"each": "runs.group"},
    }
    for number, rows in rows_at(open_points(study, {}, False), "fit", range(2)).items():
        own = y[group == number]
        assert rows[0].value == pytest.approx(own.sum() / (len(own) + (centre == "0")), rel=1e-9)


@pytest.mark.parametrize("needs_fallback", [False, True])
def test_profiles_of_a_ratio_are_fiellers_intervals_in_any_company(needs_fallback, monkeypatch):
    from inference.fit.local import joint_constraints

    if needs_fallback:
        # With no steps, no joint fit converges, so each point has to make its own.
        descent = joint_constraints.JointDescent
        monkeypatch.setattr(descent, "quickly", lambda self, x, steps: self.newton(x, self.usual, steps=0))
    study = {
        "data": {"top": 3, "bottom": 10, "unit": 1},
        "parameters": {"a": None, "b": None},
        "define": {"ratio": "unit * a / b"},
        "model": {"top": "normal(a, 1)", "bottom": "normal(b, 1)"},
        "outputs": {"range": {"kind": "interval", "method": "profile", "of": "ratio", "level": "2 sigma"}},
        "sweep": {"data.top": [3, -1, 8], "data.unit": [1, 5]},
    }
    points = open_points(study, {}, False)
    batch = rows_at(points, "range", range(6))
    assert rows_at(points, "range", [5, 2]) == {n: batch[n] for n in (2, 5)}
    for number, point in enumerate(points.of("range")):
        top, unit = point["data.top"], point["data.unit"]
        ends = {row.quantity: row.value for row in batch[number]}
        wanted = unit * np.sort(np.roots([10**2 - 4, -2 * top * 10, top**2 - 4]))
        assert [ends["lower"], ends["upper"]] == pytest.approx(wanted, rel=1e-5)
