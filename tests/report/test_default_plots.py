"""What each default plot of a fit is drawn against, and that its numbers are the textbook's."""

import numpy as np
import pytest
import uproot
from scipy import stats
from uproot.writing.identify import to_TAxis, to_TH1x

import inference
from inference.errors import InvalidStudy
from inference.outputs.impacts.figures import impact_figures
from inference.records import label_slot

RNG = np.random.default_rng(5)
X, Z = RNG.uniform(0, 10, (2, 60))
GROUP = np.repeat(list("abcdef"), 10)
Y = 1 + 2 * X - Z + RNG.normal(size=6).repeat(10) * 3 + RNG.normal(size=60)
TABLE = {"t": {"table": {"x": X.tolist(), "z": Z.tolist(), "g": GROUP.tolist(), "y": Y.tolist()}}}
LINE = {
    "data": TABLE,
    "parameters": {"a": {}, "b": {}, "s": {"min": 0}},
    "model": {"y": "normal(a + b * x, s)"},
}
SAMPLES = {
    "signal": {"nominal": [1, 6, 2, 0.5], "times": "mu"},
    "top": {"nominal": [40, 20, 8, 1], "norm": {"xsec": [0.9, 1.1]}},
}
CHANNEL = {
    "data": {"pt": [10] * 38 + [30] * 30 + [50] * 9, "n": {"histogram": "pt", "bins": [0, 20, 40, 60, 80]}},
    "parameters": {"mu": {"min": 0}},
    "channels": {"SR": {"observed": "n", "samples": SAMPLES}},
}


def draw(study, **output):
    """The figures by name, and the estimates."""
    result = (
        inference.load({**study, "outputs": {"it": {"kind": "estimate", **output}}}).compute("it").result()
    )
    estimates = {row.of: row.value for row in result.rows if row.quantity == "estimate"}
    return {figure.name: figure for figure in result.figures()}, estimates


def layer(panel, mark, label=None):
    (found,) = (each for each in panel.layers if each.mark == mark and label in (None, each.label))
    return found


def test_a_line_has_the_band_of_least_squares_and_its_residuals():
    (panel,) = draw(LINE)[0]["fit"].panels
    assert (panel.x_label, panel.y_label, panel.below.y_label) == ("x", "y", "residual")
    band, fit = layer(panel, "band"), stats.linregress(X, Y)
    residuals = Y - fit.intercept - fit.slope * X
    error = np.sqrt(residuals @ residuals / 58 * (1 / 60 + (band.x - X.mean()) ** 2 / (60 * X.var())))
    assert band.high == pytest.approx(
        fit.intercept + fit.slope * band.x + stats.t.ppf(0.975, 58) * error, abs=1e-4
    )
    assert layer(panel.below, "points").y == pytest.approx(residuals, abs=1e-5)


def test_a_band_follows_the_errors_that_were_asked_for():
    band = layer(draw(LINE, errors="sandwich")[0]["fit"].panels[0], "band")
    design, new = np.vander(X, 2), np.vander(band.x, 2)
    weights = new @ np.linalg.pinv(design)
    residuals = Y - design @ np.linalg.lstsq(design, Y)[0]
    error = np.linalg.norm(weights * residuals, axis=1)
    assert band.high == pytest.approx(weights @ Y + stats.norm.ppf(0.975) * error, abs=1e-4)


@pytest.mark.parametrize("of", [["a", "b"], ["b"]])
def test_a_bootstrap_has_the_band_of_its_refits(of):
    output = {"kind": "estimate", "errors": "bootstrap", "toys": 100, "of": of}
    result = inference.load({**LINE, "outputs": {"it": output}}).compute("it").result()
    (error,) = (row.value for row in result.rows if (row.quantity, row.of) == ("error", "b"))
    band = layer(result.figures()[0].panels[0], "band")
    # The variance of a + b x is a parabola whose leading term is that of b.
    variances = ((band.high - band.low) / 2 / stats.norm.ppf(0.975)) ** 2
    assert np.polyfit(band.x, variances, 2)[0] == pytest.approx(error**2, rel=1e-4)
    assert variances.min() == pytest.approx(np.var(Y - np.polyval(np.polyfit(X, Y, 1), X)) / 60, rel=0.4)


def test_many_like_lines_each_get_their_own_band():
    shapes = {f"{i:02}": [1.0 + i, 2.0, 3.0][: 2 + i % 2] for i in range(12)}
    data = {f"n{i}": [2 * value for value in shape] for i, shape in shapes.items()}
    data |= {f"s{i}": shape for i, shape in shapes.items()}
    samples = {i: {"s": {"nominal": f"s{i}", "times": "mu"}} for i in shapes}
    channels = {f"c{i}": {"observed": f"n{i}", "samples": own} for i, own in samples.items()}
    panels = draw({"data": data, "parameters": {"mu": {"min": 0}}, "channels": channels})[0]["fit"].panels
    share = sum(2 * sum(shape) for shape in shapes.values()) ** -0.5
    for panel, shape in zip(panels, shapes.values(), strict=True):
        assert layer(panel, "hatched").high[::2] == pytest.approx(2 * np.array(shape) * (1 + share), rel=1e-4)


@pytest.mark.parametrize("kind", ["estimate", "yields"])
def test_a_stack_has_the_axis_of_its_root_histogram_and_no_empty_sample(tmp_path, kind):
    counts, axis = np.array([0.0, 38, 30, 9, 1, 0]), to_TAxis("xaxis", "m_{#mu#mu} [GeV]", 4, 0, 80)
    stored = to_TH1x("n", "", counts, 78, 78, 78, 0, 0, counts, axis)
    with uproot.recreate(tmp_path / "h.root") as file:
        file["n"] = stored
    data = {"n": {"histogram": "n", "file": str(tmp_path / "h.root")}}
    figures, _ = draw(CHANNEL | {"data": data, "parameters": {"mu": {"fixed": 0}}}, kind=kind)
    (panel,) = next(iter(figures.values())).panels
    assert panel.x_label == r"$m_{\mu\mu}$ [GeV]"
    assert layer(panel, "points").x == pytest.approx([10, 30, 50, 70])
    assert [each.label for each in panel.layers if each.mark == "fill"] == ["top"]


def test_values_over_decades_get_logarithmic_axes_and_given_errors_get_pulls():
    x = np.geomspace(1, 1e4, 20)
    data = {"x": x.tolist(), "y": (3 * x**1.5).tolist(), "error": (0.3 * x**1.5).tolist()}
    study = {"data": data, "parameters": {"a": {"start": 2}}, "model": {"y": "normal(a * x^1.5, error)"}}
    (panel,) = draw(study)[0]["fit"].panels
    assert (panel.x_label, panel.log_x, panel.log_y, panel.below.y_label) == ("x", True, True, "pull")
    assert layer(panel, "points").high == pytest.approx(3.3 * x**1.5)


def test_a_period_is_folded():
    t = np.sort(RNG.uniform(0, 100, 60))
    data = {"t": t.tolist(), "y": (2 * np.sin(2 * np.pi * t / 7) + RNG.normal(0, 0.1, 60)).tolist()}
    parameters = {"a": {"min": 0}, "period": {"min": 6, "max": 8}}
    figures, best = draw(
        {"data": data, "parameters": parameters, "model": {"y": "normal(a * sin(2 * pi * t / period), 0.1)"}}
    )
    (panel,) = figures["fit"].panels
    points, curve = layer(panel, "points"), layer(panel, "line")
    assert (
        panel.x_label.startswith("phase, for a period of 7.0")
        and figures["unfolded"].panels[0].x_label == "t"
    )
    assert points.x == pytest.approx(t / best["period"] % 1) and points.y == pytest.approx(data["y"])
    assert curve.y == pytest.approx(best["a"] * np.sin(2 * np.pi * curve.x), abs=1e-9)


def test_a_band_does_not_depend_on_where_time_starts():
    t = np.sort(np.random.default_rng(2).uniform(0, 900, 70))
    y = 30 * np.sin(2 * np.pi * t / 17.3) + np.random.default_rng(3).normal(0, 8, 70)
    study = {
        "parameters": {"a": {}, "b": {}, "p": {"min": 17, "max": 18}},
        "model": {"y": "normal(a * sin(2 * pi * t / p) + b * cos(2 * pi * t / p), 8)"},
    }
    near, far = (
        layer(
            draw(study | {"data": {"t": (t + start).tolist(), "y": y.tolist()}})[0]["unfolded"].panels[0],
            "band",
        )
        for start in (0, 2_450_000)
    )
    assert np.mean(far.high - far.low) == pytest.approx(np.mean(near.high - near.low), rel=0.1)


def test_each_predictor_has_its_effect_with_partial_residuals():
    parameters = {"b": {"terms": "x + z"}, "s": {"min": 0}}
    figures, best = draw({"data": TABLE, "parameters": parameters, "model": {"y": "normal(linear(b), s)"}})
    first, second = figures["fit"].panels
    assert (first.x_label, second.x_label) == ("x", "z")
    assert layer(first, "points").y == pytest.approx(Y - best["b[z]"] * (Z - np.sort(Z)[29]))
    residuals = Y - best["b[Intercept]"] - best["b[x]"] * X - best["b[z]"] * Z
    against_fit, quantiles = figures["residuals"].panels
    assert layer(against_fit, "points").x == pytest.approx(Y - residuals)
    assert layer(quantiles, "points").y == pytest.approx(np.sort(residuals) / best["s"])


def test_yes_or_no_rows_are_pooled():
    hit = RNG.random(60) < X / 10
    study = {**LINE, "data": {"x": X.tolist(), "hit": (1 * hit).tolist()}, "parameters": {"a": {}, "b": {}}}
    figures, _ = draw(study | {"model": {"hit": "bernoulli(logistic(a + b * x))"}}, plot={"bins": [0, 5, 10]})
    (panel,) = figures["fit"].panels
    assert layer(panel, "points").y == pytest.approx([hit[X < 5].mean(), hit[X >= 5].mean()])
    wilson = stats.binomtest(int(hit[X < 5].sum()), int((X < 5).sum())).proportion_ci(0.682689, "wilson")
    assert layer(panel, "points").high[0] == pytest.approx(wilson.high, abs=1e-5)
    assert layer(panel, "band").low.min() > 0 and layer(panel, "band").high.max() < 1


def test_groups_written_by_hand_get_panels_and_their_effects():
    parameters = {**LINE["parameters"], "u": {"index": "g"}, "tau": {"min": 0}}
    model = {"u": "normal(0, tau)", "y": "normal(a + u[g] + b * x, s)"}
    figures, best = draw({"data": TABLE, "parameters": parameters, "model": model})
    assert [(panel.title, panel.x_label) for panel in figures["fit"].panels] == [
        (f"g {g}", "x") for g in "abcdef"
    ]
    shrinkage = 1 / (1 + best["s"] ** 2 / (10 * best["tau"] ** 2))
    modes = shrinkage * (Y - best["a"] - best["b"] * X).reshape(6, 10).mean(axis=1)
    curve = layer(figures["fit"].panels[2], "line")
    assert curve.y == pytest.approx(best["a"] + modes[2] + best["b"] * curve.x)
    (forest,) = figures["group-effects"].panels
    assert list(forest.y_names) == ["abcdef"[i] for i in np.argsort(modes)]
    assert layer(forest, "hpoints").x == pytest.approx(np.sort(modes)[::-1])


def test_measurements_of_one_quantity_are_a_forest():
    table = {"lab": ["A", "B", "C"], "y": [1.0, 2.0, 4.0], "error": [1.0, 1.0, 2.0]}
    study = {"data": {"t": {"table": table}}, "model": {"y": "normal(m, error)"}}
    (panel,) = draw({**study, "parameters": {"m": {"unit": "kg"}}}, plot={"by": "lab"})[0]["fit"].panels
    assert (panel.x_label, list(panel.y_names)) == ("y (kg)", ["C", "B", "A"])
    assert list(layer(panel, "hpoints").high) == [2, 3, 6]
    assert layer(panel, "span").x == pytest.approx(stats.norm.interval(0.95, 4 / 2.25, 1 / 1.5), abs=1e-5)


def test_censored_times_are_kaplan_meier_curves():
    times, alive = np.round(RNG.exponential(5, 30), 1) + 0.1, RNG.random(30) < 0.3
    data = {"weeks": times.tolist(), "alive": (1 * alive).tolist()}
    model = {"weeks": "censored(exponential(rate=k), above=alive)"}
    (panel,) = draw({"data": data, "parameters": {"k": {"min": 0}}, "model": model})[0]["fit"].panels
    steps, curve = layer(panel, "line"), layer(panel, "dashed")
    peer = stats.ecdf(stats.CensoredData.right_censored(times, alive)).sf
    assert panel.x_label == "weeks" and steps.y[2::2] == pytest.approx(peer.evaluate(steps.x[2::2]))
    assert curve.y == pytest.approx(np.exp(-curve.x * (~alive).sum() / times.sum()), rel=1e-5)


def test_a_channel_is_stacked_before_and_after_the_fit_and_its_constraints_are_pulls():
    figures, best = draw(CHANNEL)
    assert list(figures) == ["fit", "prefit", "pulls"]
    (after,), (before,), (pulls,) = (figure.panels for figure in figures.values())
    assert (after.x_label, after.title, after.below.y_label) == ("pt", "SR", "data / model")
    assert layer(before, "fill", "top").high[::2] == pytest.approx([40, 20, 8, 1])
    signal = layer(after, "fill", "signal")
    assert (signal.high - signal.low)[::2] == pytest.approx(best["mu"] * np.array([1, 6, 2, 0.5]))
    data = layer(after, "points")
    # Garwood's interval for an empty bin.
    assert (data.x[-1], data.low[-1], data.high[-1]) == (70, 0, pytest.approx(1.841, abs=1e-3))
    assert list(pulls.y_names) == ["xsec"] and layer(pulls, "hpoints").x == pytest.approx([best["xsec"]])


def test_bins_are_joined_and_the_stack_is_chosen():
    figures, _ = draw(CHANNEL, plot={"bins": 2, "stack": ["signal"], "labels": {"x": "$p_T$"}})
    (panel,) = figures["prefit"].panels
    assert panel.x_label == "$p_T$" and list(layer(panel, "points").y) == [68, 9]
    assert layer(panel, "fill", "signal").high[::2] == pytest.approx([7, 2.5])
    assert layer(panel, "fill", "other").high[::2] == pytest.approx([67, 11.5])


def test_counts_written_by_hand_are_stacked_too():
    study = {
        "data": {"on": 30, "off": 80, "measured": 1.0},
        "parameters": {"s": {"label": "signal", "unit": "events"}, "b": {"min": 0}, "eff": {}},
        "model": {"on": "poisson(s * eff + b)", "off": "poisson(4 * b)", "measured": "normal(eff, 0.1)"},
    }
    figures, _ = draw(study)
    (panel,) = figures["fit"].panels
    assert list(panel.x_names) == ["on", "off"] and list(figures["pulls"].panels[0].y_names) == ["eff", "b"]
    signal = layer(panel, "fill", "signal")
    assert (signal.high - signal.low)[::2] == pytest.approx([10, 0], abs=1e-4)


def test_each_observable_of_the_events_has_its_projection():
    m, t = (
        np.r_[RNG.normal(5, 0.3, 80), RNG.uniform(0, 10, 120)],
        RNG.exponential(np.repeat([1, 3], [80, 120])),
    )
    peak, flat = "normal(5, 0.3), exponential(rate=1)", "uniform(0, 10), exponential(rate=1 / 3)"
    line = f"extended(s, product({peak}), b, product({flat}))"
    study = {"data": {"m": m.tolist(), "t": t.tolist()}, "parameters": {"s": {"min": 0}, "b": {"min": 0}}}
    figures, best = draw(study | {"model": {"m, t": line}}, plot={"bins": [0, 1, 3, 10]})
    mass, time = figures["fit"].panels
    assert (mass.x_label, time.x_label) == ("m", "t")
    signal = layer(time, "fill", "s")
    assert (signal.high - signal.low)[::2] == pytest.approx(
        best["s"] * np.diff(stats.expon.cdf([0, 1, 3, 10]))
    )
    assert list(layer(time, "points").y) == list(np.histogram(t, [0, 1, 3, 10])[0])


def test_impacts_are_ranked_by_name_beside_their_pulls():
    study = {
        "data": {"y": 3, "u": 0, "v": 0},
        "parameters": {"mu": {"label": "rate"}, "a": {"label": "scale"}, "c": {}},
        "model": {"y": "normal(mu + 2 * a + c / 2, 1)", "u": "normal(a, 1)", "v": "normal(c, 1)"},
    }
    shifts, pulls = draw(study, kind="impacts", of="mu")[0]["ranking"].panels
    bars = layer(shifts, "hbars", "post-fit +1 sd")
    assert shifts.x_label == "shift of rate" and list(bars.y) == list(pulls.y_names) == ["c", "scale"]
    assert bars.x == pytest.approx([-0.5, -2], abs=1e-4)


def test_many_pulls_are_in_order_of_name_on_figures_that_fit_a_page():
    names = [f"a{i}" for i in range(70)]
    table = dict.fromkeys(("pull", "constraint"), np.ones(70)) | {"parameter": names[::-1]}
    table |= {f"{when}impact_{side}": np.ones(70) for when in ("", "prefit_") for side in ("up", "down")}
    _, *pages = impact_figures(table, "mu")
    shown = [name for page in pages for name in page.panels[0].y_names[::-1]]
    assert len(pages) == 2 and shown == list(map(label_slot, names))


def test_a_search_for_a_period_draws_the_periodogram():
    t = np.sort(np.random.default_rng(1).uniform(0, 100, 40))
    y = np.sin(2 * np.pi * t / 7 + 1) + np.random.default_rng(2).normal(size=40)
    study = {
        "data": {"t": t.tolist(), "y": y.tolist()},
        "parameters": {"a": {"min": 0}, "period": {"min": 3, "max": 40, "unit": "days"}, "phase": {}},
        "model": {"y": "normal(a * sin(2 * pi * t / period + phase), 1)"},
    }
    figures, _ = draw(study, kind="test", h0={"a": 0}, toys=100)
    (panel,) = figures["search"].panels
    curve = layer(panel, "line")
    waves = (np.c_[np.sin(2 * np.pi * t / period), np.cos(2 * np.pi * t / period)] for period in curve.x)
    assert curve.y == pytest.approx([np.sqrt(y @ y - np.linalg.lstsq(w, y)[1][0]) for w in waves], abs=1e-2)
    assert (panel.x_label, panel.log_x) == ("period (days)", True)
    assert "likelihood ratio" in figures["distribution"].panels[0].x_label


def test_data_with_two_axes_are_drawn_against_the_columns_along_them():
    u, v = np.array([[1.0], [2.0], [4.0]]), np.array([10.0, 20, 30, 50])
    y = u * v + np.arange(12).reshape(3, 4) % 2
    study = {"data": {"u": u.tolist(), "v": v.tolist(), "y": y.tolist()}, "parameters": {"k": {}}}
    figures, best = draw(study | {"model": {"y": "normal(k * u * v, 2)"}})
    data, _, pulls = figures["fit"].panels
    assert (data.x_label, data.y_label) == ("v", "u") and layer(data, "image").z == pytest.approx(y)
    assert layer(pulls, "image").z == pytest.approx((y - best["k"] * u * v) / 2)
    figures, best = draw(study | {"model": {"y": "normal(k * v, 2)"}})
    (panel,) = figures["fit"].panels
    assert panel.x_label == "v" and layer(panel, "line").y == pytest.approx(best["k"] * v)
    assert {*zip(*(getattr(layer(panel, "points"), axis) for axis in "xy"), strict=True)} == {
        *zip(np.tile(v, 3), y.ravel(), strict=True)
    }


def test_a_predictor_that_only_steps_is_drawn_as_labels():
    table = {"x": X.tolist(), "visits": [0, 1, 2] * 20, "y": Y.tolist()}
    study = {**LINE, "data": {"t": {"table": table}}, "model": {"y": "normal(a * x + b * (visits > 0), s)"}}
    assert [list(panel.x_names) for panel in draw(study)[0]["fit"].panels] == [[], ["0", "1", "2"]]


def test_the_pulls_of_a_goodness_of_fit_run_along_any_column():
    options = {"kind": "goodness_of_fit", "via": "asymptotic", "statistic": "pearson"}
    study = {**LINE, "parameters": {"a": {}, "b": {}}, "model": {"y": "normal(a + b * x, 4)"}}
    (panel,) = draw(study, **options, plot={"x": "g"})[0]["pulls"].panels
    assert (panel.x_label, list(panel.x_names)) == ("g", list("abcdef"))
    assert layer(panel, "points").y == pytest.approx((Y - np.polyval(np.polyfit(X, Y, 1), X)) / 4, abs=1e-4)


def test_predictions_are_drawn_among_the_data():
    (panel,) = draw(LINE, kind="predict", of="y", at={"x": [2, 12]})[0]["prediction"].panels
    assert layer(panel, "points", "data").x == pytest.approx(X)
    assert list(layer(panel, "points", "prediction").x) == [2, 12]


def test_a_channel_has_the_axis_on_which_its_samples_were_binned():
    data = {"cuts": [0, 1, 3, 6], "n": [5, 4, 3], "flat": "12 * binned(uniform(0, 6), cuts)"}
    channels = {"SR": {"observed": "n", "samples": {"flat": {"nominal": "flat", "times": "mu"}}}}
    (panel,) = draw(CHANNEL | {"data": data, "channels": channels})[0]["fit"].panels
    assert list(layer(panel, "points").x) == [0.5, 2, 4.5]


def test_many_estimates_get_a_forest_and_a_map_of_their_correlations():
    study = {
        "data": {"y": Y[:20].tolist(), "g": np.repeat(list("abcdefghij"), 2).tolist()},
        "parameters": {"m": {"index": "g"}},
        "model": {"y": "normal(m[g], 1)"},
    }
    figures, _ = draw(study)
    assert list(figures["fit"].panels[0].x_names) == list("abcdefghij")
    points = layer(figures["estimates"].panels[0], "hpoints")
    assert points.high == pytest.approx(Y[:20].reshape(10, 2).mean(axis=1) + 0.5**0.5)
    assert layer(figures["correlations"].panels[0], "image").z == pytest.approx(np.eye(10)[::-1], abs=1e-9)


def test_the_contours_of_a_corner_plot_hold_what_they_say():
    parameters, priors = {"a": {}, "b": {}}, {"a": "flat", "b": "flat"}
    study = {"data": {"u": 1, "v": 3}, "parameters": parameters, "priors": priors}
    figures, _ = draw(
        study | {"model": {"u": "normal(a, 1)", "v": "normal(a + b, 1)"}}, kind="posterior", via="mcmc"
    )
    contour = layer(figures["corner"].panels[2], "contour")
    for level in contour.levels:
        area = np.sum(contour.z[1:-1, 1:-1] < level) * np.diff(contour.x)[1] * np.diff(contour.y)[1]
        assert area == pytest.approx(np.pi * stats.chi2.ppf(level, 2), rel=0.15)
    marginal = figures["posterior"].panels[0].layers[0]
    assert marginal.y == pytest.approx(stats.norm.pdf(marginal.x, 1), abs=0.04)


def test_x_and_by_may_name_columns_that_the_model_does_not_read():
    figures, best = draw(LINE, plot={"x": "z"})
    assert best == draw(LINE)[1] and figures["fit"].panels[0].x_label == "z"
    assert layer(figures["fit"].panels[0].below, "points").x == pytest.approx(np.sort(Z))
    assert [panel.title for panel in draw(LINE, plot={"by": "g"})[0]["fit"].panels] == [
        f"g {g}" for g in "abcdef"
    ]


def test_the_caption_says_that_an_axis_of_labels_stays_linear():
    assert "cannot be logarithmic" in draw(LINE, plot={"x": "g", "log": "x"})[0]["fit"].caption
    assert "cannot be logarithmic" not in draw(LINE, plot={"x": "g", "log": "y"})[0]["fit"].caption


def test_hypotheses_are_overlaid_on_one_copy_of_the_data():
    (panel,) = draw(LINE, under=["full", {"b": 0}], plot={"x": "x"})[0]["fit"].panels
    assert [each.label for each in panel.layers if each.label] == ["data", "full", "b=0"]


@pytest.mark.parametrize(
    ("study", "output", "message"),
    [
        (LINE, {"plot": {"x": "zz"}}, "no column `zz`"),
        (LINE, {"plot": {"bins": 5}}, "has bins"),
        (LINE, {"plot": {"stack": ["a"]}}, "no component"),
        (LINE, {"plot": {"log": "x", "range": {"x": [0, 1]}}}, "cannot start at 0"),
        (LINE, {"plot": {"colour": "red"}}, "`colour` is not a key"),
        (LINE, {"kind": "interval", "plot": {"by": "g"}}, "no effect on the plots of `interval`"),
        (LINE, {"kind": "predict", "plot": {"log": "y"}}, "Without `at`"),
        (LINE, {"plot": {"x": "z", "by": "z"}}, "already runs along"),
        (CHANNEL, {"plot": {"bins": 3}}, "cannot be joined"),
        (CHANNEL, {"plot": {"x": "pt"}}, "has a point for each row"),
        (LINE | {"plot": {"style": "https://example.invalid/a.mplstyle"}}, {}, "not fetched"),
        (LINE | {"plot": {"style": "gplot"}}, {}, "ggplot"),
        (LINE | {"plot": {"width": 8.6}}, {}, "with its unit"),
        (LINE | {"sweep": {"outputs.it.plot.bins": [2, 3]}}, {}, "cannot be swept"),
    ],
)
def test_what_cannot_be_honoured_is_refused(study, output, message):
    with pytest.raises(InvalidStudy, match=message):
        draw(study, **output)


def test_numbered_groups_are_in_natural_order():
    labels = [f"plot {number}" for number in (1, 2, 9, 10, 11, 100)]
    table = {"x": X.tolist(), "g": np.repeat(labels, 10).tolist(), "y": Y.tolist()}
    figure = draw({**LINE, "data": {"t": {"table": table}}}, plot={"by": "g"})[0]["fit"]
    assert [panel.title for panel in figure.panels] == labels


def test_an_excluded_signal_is_on_top_of_the_stack_and_an_empty_bin_has_its_ratio():
    samples = {
        "signal": {"nominal": [30, 40, 30], "times": "mu"},
        "top": {"nominal": [12.5, 4.2, 0.9], "norm": {"xsec": [0.9, 1.1]}},
    }
    study = {**CHANNEL, "data": {"n": [14, 4, 0]}, "channels": {"SR": {"observed": "n", "samples": samples}}}
    figures = draw(study)[0]
    fills = [each for each in figures["prefit"].panels[0].layers if each.mark == "fill"]
    assert [each.high[0] for each in fills] == pytest.approx([12.5, 42.5])
    assert figures["fit"].panels[0].below.y_range[0] == 0
