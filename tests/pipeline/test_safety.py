"""A stranger's names and values reach no shell, no path outside the results, and no spreadsheet formula."""

import csv

import pytest

from inference.errors import InvalidStudy
from inference.pipeline.folder import Folder
from inference.store import file_name
from inference.tabular import cell

LABELS = ["=1+1", "$(touch shell)", "`touch shell`", "../../escape", "{output}", "@home", "-3 sigma"]


@pytest.mark.parametrize("text", ["=1+1", "+A1", "-A1", "@SUM(A1)", " =1", "\t1", "-1+1", "-inf()"])
def test_text_cannot_start_a_formula(text):
    assert cell(text) == f"'{text}"


@pytest.mark.parametrize(
    ("value", "text"),
    [(-0.1, "-0.1"), (-1e-300, "-1e-300"), (-3, "-3"), ("-2.5", "-2.5"), (float("-inf"), "-inf"), (None, "")],
)
def test_a_negative_number_stays_a_number(value, text):
    assert cell(value) == text


def test_file_names_are_single_distinct_parts():
    names = ["..", ".", "", "/", "a/b", "a b", "a_b", "summary.csv", ".store", "-rf", "x" * 300, "\0"]
    safe = list(map(file_name, names))
    assert len(set(safe)) == len(names)
    assert all(name and len(name) < 100 and not set(name) & set("./\0") and name[0] != "-" for name in safe)


@pytest.mark.parametrize("name", ["...yaml", "..yaml"])
def test_a_study_named_with_dots_stays_under_the_results(tmp_path, name):
    assert Folder.of(tmp_path / name, tmp_path / "results").path.resolve().parent == tmp_path / "results"


def test_a_link_in_the_results_leads_no_write_outside(bench):
    bench.write(outputs={"toys": {"kind": "simulate", "truth": {"mu": 1}}})
    bench.results.mkdir(parents=True)
    (bench.folder / "outside").mkdir()
    (bench.results / "toys").symlink_to(bench.folder / "outside")
    with pytest.raises(OSError, match="leads out"):
        bench.run_here()
    assert not any((bench.folder / "outside").iterdir())


def test_awkward_names_stay_text_through_a_whole_run(bench, command):
    with (bench.folder / "runs.csv").open("w", newline="") as file:
        csv.writer(file).writerows([("x", "label"), *((-1.5, label) for label in LABELS)])
    (bench.folder / "numpy.py").write_text("open('imported', 'w')")
    bench.path.unlink()
    bench.path = bench.folder / "a {b} $(touch shell); 'c'.yaml"
    bench.results = bench.folder / "out {x} $HOME" / bench.path.stem
    bench.write(
        data={"runs": {"file": "runs.csv"}},
        model={"x": "normal(mu, 1)"},
        outputs={"fit": {"kind": "estimate"}, "toys": {"kind": "simulate", "truth": {"mu": 1}}},
        sweep={"each": "runs.label"},
    )
    before = set(bench.folder.iterdir())
    command("run", bench.path.name, "--results", bench.results.parent.name, "--no-report", "--cores", 1)
    assert set(bench.folder.iterdir()) == before | {bench.results.parent}
    assert list(bench.results.parent.iterdir()) == [bench.results]
    assert not [*bench.folder.rglob("shell"), *bench.folder.rglob("escape*"), *bench.folder.rglob("imported")]
    rows = bench.rows(quantity="estimate")
    assert {row["runs.label"] for row in rows} == {f"'{x}" if x[0] in "=@-" else x for x in LABELS}
    assert [float(row["value"]) for row in rows] == pytest.approx([-1.5] * len(LABELS))


def test_a_name_that_a_clusters_job_script_could_run_is_refused(bench):
    bench.path = bench.path.rename(bench.folder / "a'$(touch shell)'.yaml")
    with pytest.raises(InvalidStudy, match="job scripts"):
        bench.planner(remote=True)
