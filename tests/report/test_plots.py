import csv
import io
import re
from itertools import pairwise

import numpy as np
import pytest
from matplotlib.text import Text
from PIL import Image

from inference.outputs.registry import wording_of
from inference.records import Figure, Layer, Panel
from inference.report import pictures, plots
from inference.report.axes import shortened
from inference.report.outputs import gather
from inference.report.style import COLOURS
from inference.report.sweeps import sweep_figures

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
MARKS = ("line", "dashed", "points", "band", "steps", "bars", "vline", "hline", "span", "image")


def spilled(drawing):
    """The labels that reach past the figure's edge."""
    drawing.canvas.draw()
    boxes = [artist.get_tightbbox() for artist in (*drawing.axes, *drawing.legends)]
    return [box for box in boxes if (box.min < -1).any() or (box.max > drawing.bbox.max + 1).any()]


def test_a_figure_is_saved_as_png_and_pdf_beside_its_numbers(every_mark, tmp_path):
    pictures.save(every_mark, tmp_path, "fit/marks")
    image = Image.open(tmp_path / "fit/marks.png")
    assert image.width >= 1200
    assert tuple(bytes.fromhex(COLOURS[0][1:])) in {rgb for _, rgb in image.convert("RGB").getcolors(1 << 20)}
    pdf = (tmp_path / "fit/marks.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    records = list(csv.DictReader((tmp_path / "fit/marks.plot.csv").read_text().splitlines()))
    assert {record["mark"] for record in records} == set(MARKS)
    assert [float(r["y"]) for r in records if r["series"] == "fit"] == list(every_mark.panels[0].layers[1].y)
    top = max((r for r in records if r["mark"] == "image"), key=lambda r: float(r["z"]))
    assert (top["x"], top["y"]) == ("5.0", "4.75")


def test_labels_stay_within_the_figure(every_mark):
    long = "a very long label that somebody has typed in full, with its unit (km/s/Mpc) " * 2
    layers = [Layer("bars", [f"{i} {long}" for i in range(9)], -np.arange(9) * 1234.5, label=long)]
    assert not spilled(plots.draw(every_mark))
    assert not spilled(plots.draw(Figure("long", "", [Panel(layers, long, long, long)] * 2, columns=2)))


def test_a_wide_figure_is_drawn_again_for_a_phone_with_fewer_columns(every_mark, tmp_path):
    wide, single = (pictures.save(Figure("f", "", every_mark.panels[:n], 2), tmp_path, "f") for n in (2, 1))
    assert (wide.png.width, wide.narrow.width, single.png.width, single.narrow) == (1280, 900, 900, None)
    assert wide.narrow.height > 1.5 * wide.png.height


def test_numbers_under_close_panels_do_not_touch():
    ends = [(0.0149, 0.0351), (-0.031, 0.052), (24.9, 45.1), (1000, 125000)]
    panels = [Panel([Layer("line", x, [0, 1])], "x", "y", x_range=x) for x in ends]
    drawing = plots.draw(Figure("f", "", panels, 4, shares_axes=True))
    drawing.canvas.draw()
    assert all(len(axes.get_xticks()) > 1 for axes in drawing.axes)
    boxes = [text.get_window_extent() for axes in drawing.axes for text in axes.get_xticklabels()]
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_shortened_names_stay_apart():
    names = [f"shape_statistical_{name}_observed_after_cuts[0]" for name in ("top", "WZ0", "ZZ1")]
    assert len(set(shortened(names, 24))) == 3 and {len(name) for name in shortened(names, 24)} == {24}


def test_characters_beyond_the_cut_font_are_drawn_from_the_full_one(tmp_path):
    pictures.save(Figure("f", "", [Panel([], "масса", r"$\mu$ сигнал")]), tmp_path, "f", {"formats": ["pdf"]})
    fonts = set(re.findall(rb"/FontName /\w+\+([\w-]+)", (tmp_path / "f.pdf").read_bytes()))
    assert {b"DejaVuSans", b"DejaVuSans-Cut"} <= fonts and not any(b"LastResort" in name for name in fonts)


@pytest.mark.parametrize(
    ("values", "beside"),
    [
        ([0.46849, 0.46854], ""),
        ([1e-7, 3e-7], "\N{MULTIPLICATION SIGN}10⁻⁷"),
        ([2450001, 2450004], "+2450000"),
    ],
)
def test_what_an_axis_has_in_common_is_written_as_a_number(values, beside):
    drawing = plots.draw(Figure("f", "", [Panel([Layer("line", [0, 1], values)], "x", "y")]))
    assert not spilled(drawing)
    assert drawing.axes[0].yaxis.get_offset_text().get_text() == beside


def test_users_text_is_not_taken_for_mathematics(tmp_path):
    text = r"_cost in $ \frac{ and $ 日本"
    panel = Panel([Layer("bars", [r"$\a$"], [1], label=text)], text, text, text)
    drawing = plots.draw(Figure("f", "", [panel]))
    assert sum(artist.get_text() == text for artist in drawing.findobj(Text)) == 4
    pictures.save(Figure("f", "", [panel]), tmp_path, "f")


@pytest.mark.parametrize(
    "values",
    [[], [np.nan] * 3, [-np.inf, 1, np.inf], [0, 0, 0], [-1e308, 5e-324, 1e308], [2.0], [1, None, 3]],
)
def test_awkward_values_are_drawn_without_complaint(values):
    def layer(mark):
        x = [*values, *values[-1:]] if mark == "steps" else values
        return Layer(mark, x, values, values, values, [values] * len(values), label=mark)

    panels = [Panel(list(map(layer, MARKS)), log_x=log, log_y=log) for log in (False, True)]
    drawing = plots.draw(Figure("awkward", "", [*panels, None, Panel([])], columns=2))
    drawing.savefig(io.BytesIO(), format="raw", dpi=30)
    assert all(np.isfinite(axes.viewLim.bounds).all() for axes in drawing.axes)


def test_an_open_end_runs_off_the_plot():
    (axes,) = plots.draw(Figure("f", "", [Panel([Layer("band", [0, 1], low=[1, 2], high=[3, np.inf])])])).axes
    assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == axes.get_ylim()[1]


def test_a_million_points_make_small_files_and_the_caption_says_so(tmp_path):
    x = np.random.default_rng(1).normal(size=(2, 1_000_000))
    picture = pictures.save(Figure("f", "Events.", [Panel([Layer("points", *x)])]), tmp_path, "f")
    assert "thinned" in picture.caption
    assert all(path.stat().st_size < 1.5e6 for path in tmp_path.iterdir())


def test_a_sweep_of_one_number_is_a_curve_in_order_with_its_errors(stored, rows):
    points = [("fit", "estimate", {"data.n": n}, rows(of="s", estimate=2 * n, error=1)) for n in (100, 1, 10)]
    ((panel,),) = (figure.panels for figure in sweep_figures(gather(stored(*points), wording_of)[0]))
    assert (panel.x_label, panel.y_label, panel.log_x) == ("n", "signal (counts)", True)
    assert (list(panel.layers[0].x), list(panel.layers[0].high)) == ([1, 10, 100], [3, 21, 201])


def test_a_failed_point_is_a_gap_in_the_curve(stored, rows):
    points = [("fit", "estimate", {"data.n": n}, rows(of="s", estimate=n, error=1)) for n in (1, 3)]
    failed = ("fit", "estimate", {"data.n": 2}, rows(failed=None, status="failed"))
    (figure,) = sweep_figures(gather(stored(*points, failed), wording_of)[0])
    np.testing.assert_array_equal(figure.panels[0].layers[-1].y, [1, np.nan, 3])


def test_a_sweep_of_two_numbers_is_a_heat_map(stored, rows):
    grid = [(a, b) for a in range(9) for b in range(8) if (a, b) != (2, 3)]
    points = [
        ("fit", "estimate", {"data.a": a, "data.b": b}, rows(of="s", estimate=10 * a + b)) for a, b in grid
    ]
    (figure,) = sweep_figures(gather(stored(*points), wording_of)[0])
    (image,) = figure.panels[0].layers
    assert image.mark == "image" and image.z[7, 8] == 87 and np.isnan(image.z[3, 2])


def test_swept_cls_limits_have_their_expected_bands(stored, rows):
    ends = {"upper": 9, "expected_m2": 1, "expected_m1": 2, "expected": 3, "expected_p1": 4, "expected_p2": 5}
    points = [("limit", "interval", {"data.m": m}, rows(of="s", level=0.95, **ends)) for m in (1, 2, 3)]
    (figure,) = sweep_figures(gather(stored(*points), wording_of)[0])
    outer, inner, expected, observed = figure.panels[0].layers
    assert [outer.low[0], inner.low[0], expected.y[0], inner.high[0], outer.high[0]] == [1, 2, 3, 4, 5]
    assert list(observed.y) == [9, 9, 9]


def test_a_logarithmic_axis_shows_a_near_band_whole_and_a_decade_of_a_stack():
    def ends(*layers):
        panel = Panel([*layers, Layer("points", [1, 2], [100, 110])], "x", "y", log_y=True)
        return plots.draw(Figure("one", "", [panel])).axes[0].get_ylim()

    low, high = ends(Layer("band", [1, 2], low=[1e-9, 50], high=[200, 300]))
    assert 25 < low < 50 and high > 300
    low, _ = ends(Layer("fill", [0.5, 1.5, 2.5], low=[0, 0, 0], high=[99, 109, 109]))
    assert low < 11


@pytest.mark.parametrize("ends", [(2.8e-11, 3.2e-11), (2e-4, 8e-4), (2e9, 9e9), (5.279301, 5.279309)])
def test_a_common_factor_is_clear_of_the_label_and_costs_no_ticks(ends):
    layers = [Layer("line", np.linspace(*ends, 9), np.arange(9.0))]
    panel = Panel(layers, r"$\phi_0$ (cm$^{-2}$ s$^{-1}$ TeV$^{-1}$)", "density")
    drawing = plots.draw(Figure("flux", "", [panel] * 3, columns=3))
    assert not spilled(drawing)
    for axis in (axes.xaxis for axes in drawing.axes):
        assert axis.get_offset_text().get_text() and len(axis.get_majorticklocs()) > 1
        assert not axis.get_offset_text().get_window_extent().overlaps(axis.label.get_window_extent())
