"""Results that version 0.1.0 wrote in /tmp/project: `line` with no report, and `mean` with one.

Only its logs were edited, to give the installation, the host and the user neutral names.
"""

import csv
import json
import re
import shutil
import tarfile
from pathlib import Path

import pytest

from inference.answers import Answers
from inference.pipeline.upgrade import upgraded
from inference.pipeline.verify import compare, verify
from inference.store import Run, read_json, write_json


@pytest.fixture
def released(bench):
    with tarfile.open(Path(__file__).with_name("results-0.1.0.tar.xz")) as archive:
        archive.extractall(bench.folder, filter="data")

    def choose(name):
        bench.path, bench.results = bench.folder / f"{name}.yaml", bench.folder / "results" / name
        return bench.published()

    return choose


def rows(content):
    return list(csv.DictReader(content.decode().splitlines()))


def test_they_open_whole_and_verify(bench, released):
    before = released("line")
    answers = Answers.of(Run.open(bench.results))
    assert [row["value"] for row in answers.rows] == [float(row["value"]) for row in rows(bench.summary())]
    assert answers.draws("belief").posterior["slope"].shape == (4, 400)
    assert answers.result("belief").figures()[0].panels[0].x_label == "gain (V/A)"
    verdict = verify(bench.results, None, 1, trust=False)
    assert verdict.finding != "different", verdict.details
    assert bench.published() == before


@pytest.mark.parametrize("name", ["line", "mean"])
def test_a_rerun_loses_nothing_and_drops_the_paths(bench, released, name):
    before = released(name)
    stored = {path: path.read_bytes() for path in bench.results.glob(".store/tasks/*")}
    bench.run_here(report=name == "mean")
    after, summary = bench.published(), before[Path("summary.csv")]
    assert not compare(rows(summary), rows(bench.summary()))
    numbers = [path for path in before if path.suffix in (".csv", ".nc")]
    assert all(before[path] in (after.get(path), after.get(Path("set-aside/1", path))) for path in numbers)
    assert all(path in after or Path("set-aside/1", path) in after for path in before)
    assert summary in after.values()
    assert {path: path.read_bytes() for path in stored} == stored
    assert bench.planner(report=name == "mean").up_to_date
    for path in filter(Path.is_file, bench.results.rglob("*")):
        assert not re.search(rb"/tmp/project|/opt/inference|workstation", path.read_bytes()), path


def test_results_whose_numbers_change_are_set_aside_whole_and_still_verify(bench, released):
    before = released("line")
    bench.run_here(changes={"seed": 99})
    shelf = bench.results / "set-aside/1"
    old, kept = json.loads(before.pop(Path("provenance.json"))), read_json(shelf / "provenance.json")
    assert {name: (shelf / name).read_bytes() for name in before} == before
    assert "absolute" not in kept["study_folder"]
    assert kept | {"study_folder": old["study_folder"]} == old
    assert verify(shelf, None, 1, trust=False).finding != "different"


def test_a_look_at_one_output_keeps_the_draws_that_only_that_version_could_make(bench, released):
    before = released("line")
    bench.run_here(only=["fit"])
    for name in ("summary.csv", "belief/draws.nc"):
        assert (bench.results / "set-aside/1" / name).read_bytes() == before[Path(name)]


def test_a_copy_without_its_store_keeps_no_old_report_beside_a_new_summary(bench, released):
    before = released("mean")
    shutil.rmtree(bench.results / ".store")
    bench.run_here(changes={"data.n": 8})
    assert {path.name for path in bench.results.glob("[!.]*")} == {
        "summary.csv",
        "provenance.json",
        "set-aside",
    }
    del before[Path("provenance.json")]
    assert {name: (bench.results / "set-aside/1" / name).read_bytes() for name in before} == before
    bench.run_here(report=True)
    assert (bench.results / "report.html").exists()


def test_rows_and_columns_that_a_later_version_adds_are_no_difference():
    old = {"output": "fit", "quantity": "estimate", "value": "2", "mc_error": "", "status": "ok"}
    new = [old | {"at.x": "1"}, old | {"quantity": "residual_sd"}]
    assert not compare([old], new)
    assert compare([old], new, may_add_rows=False) == ["output fit, quantity residual_sd: only in the rerun"]
    assert compare(new[1:], [old]) == ["output fit, quantity residual_sd: only in the results"]


def test_a_recorded_study_is_verified_under_the_rules_of_its_day(bench):
    (bench.folder / "t.csv").write_text("g,y\nAA,1\nAa,2\nAA,4\n")
    study = {
        "data": {"t": {"file": "t.csv"}, "h": ["b", "B", "b"]},
        "parameters": {"a": {"index": "g"}},
        "model": {"y": 'normal(a[g] + (h == "B"), 1)'},
        "priors": {"a": "normal(0, 9)"},
        "outputs": {"fit": {"kind": "estimate"}, "check": {"kind": "predictive", "toys": 100}},
    }
    bench.write(**upgraded(study))
    bench.run_here(only=["fit"])
    assert [float(row["value"]) for row in bench.rows(quantity="estimate")] == pytest.approx([2.5, 1])
    assert verified_as_released(bench, study).finding != "different"


def verified_as_released(bench, study):
    record = read_json(bench.results / "provenance.json")
    record.pop("record_sha256", None)
    write_json(bench.results / "provenance.json", record | {"format": 1, "study": study})
    return verify(bench.results, None, 1, trust=False)


def test_a_recorded_study_that_is_now_refused_is_upgraded_or_else_different(bench):
    study = {
        "data": {"x": [0.2, 0.5, 0.9]},
        "parameters": {"s": {"min": -5}},
        "model": {"x": "extended(s, uniform(0, 1))"},
        "outputs": {"fit": {"kind": "estimate"}},
    }
    bench.write(**upgraded(study))
    bench.run_here()
    assert float(bench.rows(quantity="estimate")[0]["value"]) == pytest.approx(3)
    assert verified_as_released(bench, study).finding == "identical"
    study["outputs"]["fit"] = {"kind": "interval", "method": "cls", "of": "k"}
    study |= {"parameters": {"k": None}, "model": {"x": "extended(3 + 10^k, uniform(0, 1))"}}
    found = verified_as_released(bench, study)
    assert found.finding == "different" and "CLs takes `k` = 0 for no signal" in found.details[-1]


@pytest.mark.parametrize(
    ("kind", "quantity", "differs"),
    [("predictive", "pareto_k_max", False), ("calibration", "p", False), ("test", "p", True)],
)
def test_a_random_number_with_no_error_of_its_own_is_no_difference(kind, quantity, differs):
    old = {"output": "o", "kind": kind, "quantity": quantity, "value": "0.6", "mc_error": "", "status": "ok"}
    assert bool(compare([old], [old | {"value": "0.5"}])) == differs
