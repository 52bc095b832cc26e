"""`plot` through a whole run, styles, mathematics and long tables."""

import csv
import json
import re
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from matplotlib.colors import to_hex

import inference
from inference.errors import InvalidStudy
from inference.outputs.registry import wording_of
from inference.pipeline.publish import _redraw
from inference.records import Figure, Layer, Panel, Result, framed
from inference.report import plots
from inference.report.exports import markdown
from inference.report.inline_math import with_mathematics
from inference.report.mathml import equation
from inference.report.outputs import gather
from inference.report.page import write_report
from inference.report.sweeps import sweep_figures
from inference.study.plot import Plot

CSV = "x,y,z,w\n1,1.1,5,1\n2,1.9,3,\n3,3.2,4,2\n4,3.9,1,3\n"
STUDY = {
    "data": {"t": {"file": "t.csv", "missing": "drop"}},
    "parameters": {"k": {}},
    "model": {"y": "normal(k * x, 0.1)"},
    "outputs": {"fit": {"kind": "estimate"}},
}


@pytest.fixture
def study(tmp_path):
    def write(plot=None, **top):
        (tmp_path / "t.csv").write_text(CSV)
        outputs = {"fit": {"kind": "estimate", **({"plot": plot} if plot else {})}}
        (path := tmp_path / "s.yaml").write_text(yaml.safe_dump({**STUDY, "outputs": outputs, **top}))
        return path

    return write


def test_a_changed_plot_is_redrawn_and_nothing_is_computed_again(study, command, tmp_path):
    def x_label():
        return next(csv.DictReader((results / "fit/fit.plot.csv").read_text().splitlines()))["x_label"]

    results = tmp_path / "results/s"
    command("run", study({"x": "z"}))
    summary, tasks = (results / "summary.csv").read_bytes(), results / ".store/tasks"
    stored = {path: path.stat().st_mtime_ns for path in tasks.iterdir()}
    assert x_label() == "z"
    path = study({"range": {"x": [0, 5]}})
    path.write_text(path.read_text() + "plot: {width: 8.6cm, formats: [svg], style: ggplot}\n")
    command("run", path)
    assert x_label() == "x" and (results / "summary.csv").read_bytes() == summary
    assert {path: path.stat().st_mtime_ns for path in tasks.iterdir()} == stored
    assert {path.suffix for path in (results / "fit").glob("fit.*")} == {".svg", ".csv"}
    width = re.search(r'width="([\d.]+)pt"', (results / "fit/fit.svg").read_text())[1]
    assert float(width) == pytest.approx(8.6 / 2.54 * 72)


def test_a_column_with_gaps_is_refused_and_drops_no_row(study):
    with pytest.raises(InvalidStudy, match="no value in some of the rows"):
        inference.load(study({"x": "w"}))


def test_a_long_sweep_refuses_keys_for_plots_that_it_does_not_draw(study):
    path = study({"x": "z"})
    path.write_text(path.read_text() + f"sweep: {{seed: {list(range(13))}}}\n")
    with pytest.raises(InvalidStudy, match="no plots of their own"):
        inference.run(path, dry_run=True)


def styled(study, tmp_path, text):
    (tmp_path / "mine.mplstyle").write_text(text)
    path = study({"range": {"x": [0, 5]}, "log": ["y"]})
    path.write_text(path.read_text() + "plot: {style: mine.mplstyle}\n")
    return inference.load(path)


def test_a_style_file_sets_the_colours(study, tmp_path):
    analysis = styled(study, tmp_path, "axes.prop_cycle: cycler('color', ['ff0000'])  # red\nfont.size: 7\n")
    axes, strip = analysis.compute("fit").figures()["fit"].axes
    assert to_hex(axes.lines[0].get_color()) == "#ff0000" and axes.yaxis.label.get_size() == 7
    assert (axes.get_yscale(), axes.get_xlim(), strip.get_xlim()) == ("log", (0, 5), (0, 5))


@pytest.mark.parametrize(
    "text", ["text.usetex: True", "font.sise: 7", "font.size: big", "axes.prop_cycle: a.b"]
)
def test_a_faulty_style_file_is_refused_with_its_line(study, tmp_path, text):
    with pytest.raises(InvalidStudy, match="line 2"):
        styled(study, tmp_path, f"# mine\n{text}\n")


@pytest.mark.parametrize(
    ("text", "is_set"),
    [
        (r"$m_{\mu\mu}$ (GeV)", True),
        (r"$\nosuch$", False),
        ("$5 to $10", False),
        ("$5-$10", False),
        ("$a$ in $", False),
    ],
)
def test_only_valid_mathematics_is_typeset(text, is_set):
    drawing = plots.draw(Figure("f", "", [Panel([Layer("bars", [text], [1], label=text)], text)]))
    drawing.canvas.draw()
    texts = (drawing.axes[0].xaxis.label, *drawing.axes[0].get_xticklabels(), *drawing.legends[0].get_texts())
    assert [each.get_parse_math() for each in texts] == [is_set] * 3


def test_a_sentence_has_its_mathematics_set_and_its_text_escaped():
    page = with_mathematics(r"<b> $\mu_{a<b}$ costs $5 to $10, not $\nosuch$")
    assert page.startswith("&lt;b&gt; <img") and page.count("<img") == 1 and "a<b" not in page
    assert page.endswith(r"> costs $5 to $10, not $\nosuch$")


def test_labels_and_units_have_their_mathematics_set_in_tables(stored, rows, tmp_path):
    found = rows(of="s", estimate=1, error=1, note=r"Under $\chi^2$, `$a$` stays.")
    parameters = {"s": {"label": r"$\theta_1$", "unit": r"$\mu$g & $\%$"}}
    write_report(stored(("fit", "estimate", {}, found), parameters=parameters), tmp_path, wording_of)
    page = (tmp_path / "report.html").read_text()
    assert "$" not in re.sub("<img[^>]*>|<code>.*?</code>", "", page) and "<code>$a$</code>" in page
    assert r"$\mu$g \& \$\textbackslash{}\%\$" in (tmp_path / "results.tex").read_text()


@pytest.mark.parametrize(("y", "note"), [([-1, -30, -1000], ""), ([-1, 30, 1000], "0 or less are off")])
def test_a_logarithmic_axis_shows_values_that_are_all_negative(y, note):
    figure = Figure("f", "", [Panel([Layer("points", [1, 2, 3], y)])])
    (figure,) = framed([figure], {"log": ["y"], "range": {}, "labels": {}})
    assert note in figure.caption and bool(note) == bool(figure.caption)
    (axes,) = plots.draw(figure).axes
    low, high = axes.get_ylim()
    assert low < y[1] < high and low < y[2] < high
    sign = np.sign(y[1])
    first, second, third = axes.transData.transform([(1, sign * v) for v in (40, 200, 1000)])[:, 1]
    assert second - first == pytest.approx(third - second)


@pytest.mark.parametrize(
    ("changes", "label"),
    [({"blind": "It is blind."}, "data (blind)"), ({"outputs": {"fit": {"asimov": {}}}}, "Asimov data")],
)
def test_a_figure_says_when_its_data_are_not_real(stored, rows, tmp_path, changes, label):
    figure = Figure("f", "", [Panel([Layer("points", [1], [1], label="data")])])
    result = Result(rows(of="s", estimate=1), figures=lambda: [figure])
    write_report(stored(("fit", "estimate", {}, result), **changes), tmp_path, wording_of)
    assert label in (tmp_path / "fit/f.plot.csv").read_text()


def test_a_sweep_with_no_plot_of_its_own_frames_those_of_its_points(stored, rows, tmp_path):
    figure = Figure("f", "", [Panel([Layer("line", [1, 2], [1, 2])], "x")])
    points = [
        ("a", "simulate", {"data.n": n}, Result(rows(rows=n), figures=lambda: [figure])) for n in (1, 2)
    ]
    plot = {"plot": {"log": None, "range": {}, "labels": {"x": "mine"}}}
    write_report(
        stored(*points, ("b", "test", {}, rows(p=0.5)), outputs={"a": plot, "b": plot}), tmp_path, wording_of
    )
    page = (tmp_path / "report.html").read_text()
    assert "mine" in (tmp_path / "a/f-2.plot.csv").read_text() and page.count("has no figure") == 1
    assert "data.n" not in page


def test_a_fault_in_a_redraw_leaves_the_default_plot(stored, rows, monkeypatch):
    figure = Figure("f", "A line.", [Panel([Layer("line", [1, 2], [1, 2])])])
    result = Result(rows(of="s", estimate=1), figures=lambda: [figure])
    run = stored(("fit", "estimate", {}, result), outputs={"fit": {"plot": Plot(x="z").model_dump()}})
    monkeypatch.setattr("inference.study.source.Source.from_json", lambda *_: None)
    monkeypatch.setattr(
        "inference.outputs.load.open_points", lambda *_, trust: SimpleNamespace(study=lambda _: 1 / 0)
    )
    _redraw(SimpleNamespace(tasks=run.tasks, source=None, trust=False, record={"python_directory": ""}), run)
    assert "`plot` failed: ZeroDivisionError" in run.result(run.tasks[0]).figures()[0].caption


def test_x_picks_the_swept_path_that_runs_along_the_axis(stored, rows):
    grid = [{"data.a": a, "parameters.s.fixed": b} for a in range(9) for b in range(3)]
    points = [("fit", "estimate", point, rows(of="b", estimate=point["data.a"])) for point in grid]
    run = stored(*points, outputs={"fit": {"plot": {"x": "parameters.s.fixed", "by": "data.a"}}})
    (panel,) = sweep_figures(gather(run, wording_of)[0])[0].panels
    assert panel.x_label == "signal (counts)" and panel.layers[-1].label == "a = 8"


def test_a_long_table_is_folded_on_the_page_and_whole_in_latex(stored, rows, tmp_path):
    found = [row for i in range(300) for row in rows(of=f"g[{i}]", estimate=i, error=1)]
    found += rows(of="s", estimate=0, status="boundary", note="`s` is at a limit.")
    write_report(stored(("fit", "estimate", {}, found)), tmp_path, wording_of)
    page = (tmp_path / "report.html").read_text()
    shown, folded = page.partition('<section id="results">')[2].split("<details>")
    assert "<td>s</td>" in shown and "g[100]" not in shown and "g[299]" in folded
    assert "<code>s</code> is at" in page and "&lt;code" not in page
    assert (tmp_path / "results.tex").read_text().count("g{[}") == 300


def test_an_export_says_how_many_rows_it_leaves_out(stored, rows):
    found = [row for i in range(10_003) for row in rows(of=f"g[{i}]", estimate=i)]
    text = markdown("", gather(stored(("fit", "estimate", {}, found)), wording_of))
    assert text.count("| g") == 10_000 and "3 more rows are in summary.csv." in text


def test_a_comparison_after_a_keyword_is_bracketed():
    text = re.sub("<[^>]*>", "", equation("t", "~", "censored(d, above=status == 1)"))
    assert "above=(status=1)" in text


def test_excluded_ranges_are_written_without_a_report(command, tmp_path):
    study = {
        "data": {"n": 10, "s": 5},
        "parameters": {"mu": {"min": 0}},
        "model": {"n": "poisson(mu * s + 10)"},
        "outputs": {"limit": {"kind": "interval", "method": "cls", "via": "asymptotic"}},
        "sweep": {"data.s": [2, 20, 40]},
    }
    (tmp_path / "s.yaml").write_text(json.dumps(study))
    command("run", "s.yaml", "--no-report")
    assert "observed" in (tmp_path / "results/s/limit/excluded.csv").read_text()
