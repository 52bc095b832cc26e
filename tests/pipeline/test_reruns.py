"""What a rerun computes, and what it leaves in the results folder."""

import json
import shutil

import pytest

from inference.errors import InvalidStudy
from inference.outputs.estimate import run as estimate
from inference.pipeline import RunStopped
from inference.store import Run, result_path

TWO = {"fit": {"kind": "estimate"}, "toys": {"kind": "simulate", "truth": {"mu": 1}, "toys": 2}}


def test_an_unchanged_study_has_nothing_to_do(bench):
    assert bench.run_here() == ["fit"]
    assert bench.planner().up_to_date
    assert bench.planner().explain() == ["fit: up to date", "Nothing to do."]


def test_a_new_title_or_a_lost_summary_is_published_without_computing(bench):
    bench.run_here()
    bench.write(title="Renamed")
    assert not bench.planner().up_to_date
    assert bench.run_here() == []
    assert Run.open(bench.results).study["title"] == "Renamed"
    summary = bench.summary()
    (bench.results / "summary.csv").unlink()
    assert not bench.planner().up_to_date
    assert bench.run_here() == []
    assert bench.summary() == summary


def test_a_dry_run_gives_reasons(bench):
    bench.write(sweep={"data.shift": [0, 1]})
    assert "no earlier result" in bench.planner().explain()[0]
    bench.run_here()
    assert "changed: data, seed" in bench.planner(changes={"data.x": [1, 2, 5], "seed": 3}).explain()[0]
    bench.write(sweep={"data.shift": [0, 1, 2]})
    assert bench.planner().explain()[0] == "fit: would run at 1 of 3 points (new sweep point)"


def test_a_removed_output_leaves_and_takes_only_our_files(bench):
    bench.write(outputs=TWO | {"more": TWO["toys"]})
    bench.run_here()
    edited = min((bench.results / "toys").glob("*.csv"))
    assert (bench.results / "more").is_dir()
    edited.write_text("my own notes")
    (bench.results / "notes.txt").write_text("mine")
    bench.write(outputs={"fit": TWO["fit"]})
    assert "toys: would leave the results" in bench.planner().explain()
    assert bench.run_here() == []
    assert not bench.rows(output="toys")
    assert not (bench.results / "more").exists()
    assert edited.read_text() == "my own notes"
    assert (bench.results / "notes.txt").exists()


def test_only_keeps_the_current_results_of_other_outputs_and_drops_stale_ones(bench):
    bench.write(outputs={"a": {"kind": "estimate"}, "b": {"kind": "estimate"}})
    assert bench.run_here(only=["a"]) == ["a"]
    assert bench.run_here(only=["b"]) == ["b"]
    assert {row["output"] for row in bench.rows()} == {"a", "b"}
    assert bench.run_here(only=["b"], changes={"data.shift": 1}) == ["b"]
    assert {row["output"] for row in bench.rows()} == {"b"}
    with pytest.raises(InvalidStudy, match="no output `c`"):
        bench.planner(only=["c"])


def test_a_result_cut_short_is_computed_again(bench):
    bench.run_here()
    summary, path = bench.summary(), result_path(bench.results, bench.planner().tasks[0].key)
    path.write_bytes(path.read_bytes()[:-1])
    assert bench.run_here() == ["fit"]
    assert bench.summary() == summary


def test_packing_changes_no_number(bench, monkeypatch):
    bench.write(sweep={"data.shift": [0, 1, 2, 3, 4]})
    bench.run_here()
    summary = bench.summary()
    shutil.rmtree(bench.results)
    monkeypatch.setattr("inference.pipeline.plan.MOST_TASKS_IN_A_JOB", 2)
    assert len(bench.planner().plan().jobs) == 3
    bench.run_here()
    assert bench.summary() == summary


@pytest.mark.parametrize(("error", "rerun"), [(ZeroDivisionError, []), (MemoryError, ["fit"])])
def test_an_exception_fails_one_point_and_lack_of_memory_is_tried_again(bench, monkeypatch, error, rerun):
    def faulty(options, model, context, run=estimate.run):
        if context.point["data.shift"] == 1:
            raise error
        return run(options, model, context)

    bench.write(sweep={"data.shift": [0, 1, 2]})
    with monkeypatch.context() as patch:
        patch.setattr(estimate, "run", faulty)
        bench.run_here()
    assert [row["status"] for row in bench.rows(quantity="estimate")] == ["ok", "failed", "ok"]
    assert error.__name__ in (bench.results / ".store" / "tracebacks.log").read_text()
    assert bench.run_here() == rerun
    assert bool(bench.rows(status="failed")) != bool(rerun)


def test_data_changed_during_a_run_are_not_stored_under_the_old_key(bench):
    (bench.folder / "runs.csv").write_text("x\n1\n2\n")
    bench.write(data={"runs": {"file": "runs.csv"}}, model={"x": "normal(mu, 1)"})
    planner = bench.planner()
    (bench.folder / "runs.csv").write_text("x\n1\n3\n")
    with pytest.raises(RunStopped, match="changed during the run"):
        bench.run_here(planner)
    assert not any((bench.results / ".store" / "tasks").iterdir())


def test_another_study_of_the_same_name_is_refused(bench):
    bench.run_here()
    bench.path = bench.folder / "other" / "study.yaml"
    bench.path.parent.mkdir()
    bench.write(title="Another")
    with pytest.raises(InvalidStudy, match="another study"):
        bench.planner()


def test_a_folder_of_someone_elses_is_refused(bench):
    bench.results.mkdir(parents=True)
    (bench.results / "summary.csv").write_text("theirs")
    with pytest.raises(InvalidStudy, match="not known to come from this study"):
        bench.planner()


def test_a_copied_project_and_moved_results_still_serve(bench, tmp_path_factory):
    bench.run_here()
    copy = type(bench)(shutil.copytree(bench.folder, tmp_path_factory.mktemp("copy") / "project"))
    assert copy.planner().up_to_date
    moved = shutil.move(bench.results, bench.folder / "elsewhere")
    assert next(Run.open(moved).rows())[1].value == pytest.approx(4 / 3)


def test_a_fault_in_the_report_spares_the_numbers(bench, monkeypatch):
    monkeypatch.setattr("inference.report.page.write_report", lambda *arguments: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.run_here(report=True)
    assert bench.rows(quantity="estimate")
    assert not bench.planner(report=True).up_to_date


def test_provenance_has_the_resolved_study_and_no_environment(bench, monkeypatch):
    monkeypatch.setenv("A_TOKEN", "hunter2")
    bench.run_here(changes={"seed": 7})
    text = (bench.results / "provenance.json").read_text()
    record = json.loads(text)
    assert (record["format"], record["seed"], record["study"]["seed"]) == (2, 7, 7)
    assert {"jax", "numpy", "python"} <= record["versions"].keys()
    assert record["device"] == {"kind": "cpu", "names": ["cpu"]}
    assert "hunter2" not in text


def test_a_simulated_table_reads_back_as_data(bench):
    bench.write(outputs=TWO)
    bench.run_here()
    table = min((bench.results / "toys").glob("data-*.csv"))
    shutil.copy(table, bench.folder / "toy.csv")
    toy = next(iter(Run.open(bench.results).result(bench.planner().tasks[1]).tables.values()))
    bench.write(data={"toy": {"file": "toy.csv"}}, model={"x": "normal(mu, 1)"}, outputs={"fit": TWO["fit"]})
    bench.run_here()
    assert float(bench.rows(quantity="estimate")[0]["value"]) == pytest.approx(toy["x"].mean())


def test_a_folder_without_its_store_is_computed_afresh(bench):
    bench.run_here()
    shutil.rmtree(bench.results / ".store")
    assert bench.run_here(changes={"data.shift": 1}) == ["fit"]


def test_each_value_of_an_adjustments_own_option_has_its_own_family(bench):
    zero = {"kind": "test", "h0": {"mu": 0}, "via": "asymptotic"}
    bench.write(
        outputs={"zero": zero, "family": {"kind": "adjust", "tests": ["zero"], "method": "bonferroni"}},
        sweep={"data.shift": [0, 0.1, 0.2], "outputs.family.alpha": [0.01, 0.05]},
    )
    assert set(bench.run_here(only=["family"])) == {"zero", "family"}
    raw, adjusted = ([float(row["value"]) for row in bench.rows(quantity=q)] for q in ("p", "p_adjusted"))
    assert sorted(adjusted) == pytest.approx(sorted(3 * p for p in raw))


def test_a_sweep_stacks_its_tables_and_keeps_simulated_data_apart(bench):
    bench.write(
        parameters={"mu": None, "scale": {"min": 0}},
        model={"x": "normal(mu + shift, scale * sigma)"},
        outputs={**TWO, "toys": TWO["toys"] | {"truth": {"mu": 1, "scale": 1}}},
        sweep={"data.shift": [-1, 2]},
    )
    bench.run_here()
    header, *lines = (bench.results / "fit" / "correlation.csv").read_text().splitlines()
    assert header.startswith("data.shift,")
    assert [line.split(",")[0] for line in lines] == ["-1", "-1", "2", "2"]
    index = (bench.results / "toys" / "points.csv").read_text().split()
    assert index == ["folder,data.shift", "point-1,-1", "point-2,2"]
    assert any((bench.results / "toys" / "point-2").glob("data-*.csv"))
