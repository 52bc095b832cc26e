"""Excluded ranges and contours, from sweeps whose true ones are known."""

import csv
import math

import numpy as np
import pytest
from scipy.special import ndtr, ndtri

from inference.outputs.registry import wording_of
from inference.report.exclusion import exclusions, write_exclusions
from inference.report.outputs import gather
from inference.report.page import write_report
from inference.report.sentences import answers
from inference.report.sweeps import sweep_figures

SHIFTS = {"expected_m2": -2, "expected_m1": -1, "expected": 0, "expected_p1": 1, "expected_p2": 2}


def limits(rows, log_limit, **keys):
    band = {name: math.exp(log_limit + 0.3 * n) for name, n in SHIFTS.items()}
    return rows(of="mu", method="cls", level=0.95, upper=math.exp(log_limit - 0.1), **band, **keys)


def test_a_sweep_of_limits_gives_the_ranges_where_they_are_under_one(stored, rows):
    masses = [100, 200, 300, 400, 500, 600, 700]
    points = [("out", "interval", {"data.m": m}, limits(rows, abs(m - 400) / 100 - 1.5)) for m in masses]
    (output,) = gather(stored(*points), wording_of)
    found = {each.curve: each for each in exclusions(output)[0].ranges()}
    assert found["observed"].ends == pytest.approx((240, 560))
    assert found["expected_p1"].ends == pytest.approx((280, 520))
    assert answers(output)[0] == (
        "mu = 1 is excluded at 95% confidence for m from 240 to 560 (expected: from 250 to 550)."
    )
    (panel,) = sweep_figures(output)[0].panels
    drawn = {(each.mark, each.label): each for each in panel.layers}
    assert (panel.x_label, panel.y_label) == ("m", "95% upper limit on mu")
    assert list(drawn["line", "observed"].x) == masses and drawn["hline", "mu = 1"].y == [1]
    assert drawn["span", "excluded"].x == pytest.approx((240, 560))
    assert drawn["band", "expected ± 2 sd"].high[3] == pytest.approx(math.exp(-1.5 + 0.6))
    failed = rows(of="mu", method="cls", upper=None, status="failed")
    (output,) = gather(stored(*points[:5], ("out", "interval", {"data.m": 600}, failed)), wording_of)
    observed = next(exclusions(output)[0].ranges())
    assert (observed.ends, observed.status) == (pytest.approx((240, 500)), "boundary")


def test_columns_that_move_together_are_one_path_and_labels_are_kept_apart(stored, rows):
    points = [
        ("out", "interval", {"m": m, "width": m**2, "site": site}, limits(rows, m - edge))
        for m in range(6)
        for site, edge in (("north", 2.4), ("south", 3.4))
    ]
    found = exclusions(gather(stored(*points), wording_of)[0])
    ends = {one.name: next(one.ranges()).ends for one in found}
    assert ends == {"site = north": pytest.approx((0, 2.5)), "site = south": pytest.approx((0, 3.5))}


def test_scattered_tests_give_contours(stored, rows, tmp_path):
    def cls(x, y, sigmas):
        return 2 * ndtr(ndtri(0.025) + (x + 2 * y - 1500) / 1000 + 0.1 * sigmas)

    points = []
    for x, y in np.random.default_rng(1).uniform(0, 1000, (40, 2)).tolist():
        band = {name: cls(x, y, n) for name, n in SHIFTS.items()}
        found = rows(method="cls", cls=cls(x, y, 0.5), reject=float(cls(x, y, 0.5) <= 0.05), **band)
        points.append(("out", "test", {"x": x, "y": y}, found))
    run = stored(*points, outputs={"out": {"alpha": 0.05, "h0": {"mu": 1}}})
    write_report(run, tmp_path, wording_of)
    write_exclusions(gather(run, wording_of)[0], tmp_path / "out")
    with (tmp_path / "out" / "contours.csv").open(encoding="utf-8-sig") as file:
        table = list(csv.DictReader(file))
    assert {row["curve"] for row in table} == {"observed", *SHIFTS}
    for row in table:
        sigmas = SHIFTS.get(row["curve"], 0.5)
        assert float(row["x"]) + 2 * float(row["y"]) == pytest.approx(1500 - 100 * sigmas)
    with (tmp_path / "out" / "exclusion.plot.csv").open(encoding="utf-8-sig") as file:
        drawn = [row for row in csv.DictReader(file) if row["series"] == "observed" and row["x"]]
    assert {(row["x_label"], row["y_label"]) for row in drawn} == {("x", "y")}
    assert [float(row["x"]) + 2 * float(row["y"]) for row in drawn] == pytest.approx([1450] * len(drawn))


def test_a_contour_has_the_status_of_the_points_beside_it(stored, rows, tmp_path):
    def result(x, y):
        if (x, y) == (5, 1):
            return rows(of="mu", method="cls", upper=None, status="failed")
        return limits(rows, (x + y - 6.3) / 3, status="imprecise" if (x, y) == (1, 5) else "ok")

    points = [
        ("out", "interval", {"data.x": x, "data.y": y}, result(x, y)) for x in range(7) for y in range(7)
    ]
    (output,) = gather(stored(*points), wording_of)
    write_exclusions(output, tmp_path)
    table = list(csv.DictReader((tmp_path / "contours.csv").read_text("utf-8-sig").splitlines()))
    assert {row["status"] for row in table if row["curve"] == "observed"} == {"ok", "imprecise", "failed"}
    for row in table:
        for status, place in (("imprecise", (1, 5)), ("failed", (5, 1))):
            gap = math.dist((float(row["data.x"]), float(row["data.y"])), place)
            assert gap < 1.42 if row["status"] == status else gap > 0.7
    figure = sweep_figures(output)[0]
    assert "imprecise and failed" in figure.caption and "imprecise and failed" in answers(output)[0]
    marked = {each.label: (*each.x, *each.y) for each in figure.panels[0].layers}
    assert (marked["imprecise"], marked["failed"]) == ((1, 5), (5, 1))
