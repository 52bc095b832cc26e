"""Finished work, inputs and edited files outlast every run, and damage is found."""

import json
import os
import shutil
import time

import numpy as np
import pytest
from click.testing import CliRunner

import inference
from inference import cache, packing
from inference.cli import main
from inference.errors import InvalidStudy
from inference.pipeline.launch import WORK
from inference.pipeline.sharing import Claims, SharedRunner
from inference.store import Run, is_intact, write_record

FIT = {"kind": "estimate"}
SIM = {"kind": "simulate", "truth": {"mu": 1}, "toys": 1}


def clean(*arguments, status=0):
    result = CliRunner().invoke(main, ["clean", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def stored(bench):
    return {path.name for path in bench.results.glob(".store/*/*") if len(path.name) == 32}


def interrupt(bench, output):
    """Leaves what an interrupted task would."""
    planner = bench.planner()
    (task,) = (task for task in planner.tasks if task.output == output)
    planner.folder.checkpoints(task.key).mkdir()
    packing.write(block := planner.folder.checkpoints(task.key) / "toys-0", {"hits": 3})
    return block


def test_quick_looks_remove_nothing_and_clean_keeps_what_the_study_file_uses(bench):
    bench.write(outputs={"fit": FIT, "sim": SIM})
    bench.run_here()
    summary = bench.summary()
    bench.write(outputs={"fit": FIT, "sim": SIM, "seen": {"kind": "test", "h0": {"mu": 0}}})
    block = interrupt(bench, "seen")
    for shift in (10, 11, 12):
        bench.run_here(only=["fit"], changes={"data.shift": shift})
    assert len(before := stored(bench)) == 6
    assert "MB are not in use (results: 2; checkpoints: 0)" in clean("--dry-run")
    assert stored(bench) == before
    assert "Removed" in clean()
    assert len(stored(bench)) == 4
    assert block.exists()
    assert "in use" in clean("results/study")
    assert bench.planner(only=["fit"], changes={"data.shift": 12}).up_to_date
    bench.write(outputs={"fit": FIT, "sim": SIM})
    assert bench.run_here() == []
    assert bench.summary() == summary
    assert "(results: 1; checkpoints: 1)" in clean()
    assert not block.exists()


def test_the_checkpoints_of_a_finished_task_go(bench):
    bench.run_here()
    block = interrupt(bench, "fit")
    bench.run_here()
    assert not block.parent.exists()


def test_clean_removes_nothing_without_a_valid_study(bench):
    assert "no stored work" in clean(status=2)
    bench.run_here()
    bench.run_here(changes={"seed": 2})
    before = stored(bench)
    bench.write(model={"x": "normal(muu, 1)"})
    assert "muu" in clean(status=2)
    bench.path.unlink()
    assert "not found" in clean(status=2)
    assert stored(bench) == before


def test_the_cache_is_cut_to_the_files_used_last(tmp_path, monkeypatch):
    monkeypatch.setenv("INFERENCE_CACHE", str(tmp_path))
    (tmp_path / "compiled").mkdir()
    for age in range(6):
        (path := tmp_path / "compiled" / str(age)).write_bytes(bytes(10_000))
        os.utime(path, (time.time() - 100 * age, time.time() - 1000 + age))
    assert {path.name for path in cache.cache_folder("compiled", 35_000).iterdir()} == {"0", "1", "2"}


def test_a_new_label_or_unit_reaches_every_file_with_no_computing(bench):
    def use(label, unit, column_unit):
        (bench.folder / "runs.csv").write_text(f"x ({column_unit})\n1\n2\n4\n")
        bench.write(parameters={"mu": {"label": label, "unit": unit}})

    profile = {"kind": "interval", "of": "mu", "method": "profile"}
    bench.write(data={"runs": {"file": "runs.csv"}}, model={"x": "normal(mu, 1)"})
    bench.write(outputs={"fit": FIT, "range": profile})
    use("stretch", "furlong", "league")
    bench.run_here()
    use("offset", "cubit", "fathom")
    assert bench.run_here(report=True) == []
    files = {str(name): content.decode(errors="replace") for name, content in bench.published().items()}
    assert "offset (cubit)" in files["range/profile.plot.csv"]
    assert "x (fathom)" in files["fit/fit.plot.csv"]
    assert all("cubit" in files[name] for name in ("report.html", "results.md", "results.tex"))
    texts = [text for name, text in files.items() if not name.endswith((".png", ".pdf"))]
    assert not any(word in text for text in texts for word in ("furlong", "league", "\ue000"))
    (figure, *_) = inference.load(bench.path).compute("range").result().figures()
    assert figure.panels[0].x_label == "offset (cubit)"


def test_each_point_of_a_sweep_over_labels_has_its_own(bench):
    profile = {"kind": "interval", "of": "mu", "method": "profile"}
    bench.write(outputs={"range": profile}, parameters={"mu": {"label": "a"}})
    bench.write(sweep={"parameters.mu.label": ["left", "right"]})
    bench.run_here()
    run = Run.open(bench.results)
    assert [run.result(task).figures()[0].panels[0].x_label for task in run.tasks] == ["left", "right"]


@pytest.mark.parametrize("way", ["direct", "absolute", "link", "python"])
def test_an_input_among_the_results_is_never_touched(bench, way):
    bench.write(outputs={"fit": FIT, "sim": SIM})
    bench.run_here()
    (table,) = (bench.results / "sim").glob("data-*.csv")
    before = (table.read_bytes(), table.stat().st_ino)
    (bench.folder / "link.csv").symlink_to(table)
    (bench.folder / "other.csv").write_text("x\n7\n8\n")
    name = {"direct": str(table.relative_to(bench.folder)), "absolute": str(table), "link": "link.csv"}
    if way == "python":
        (bench.folder / "own.py").write_text(f"open({str(table)!r}).close()\n")
        bench.write(python="own.py")
    else:
        bench.write(data={"toy": {"file": name[way]}}, model={"x": "normal(mu, 1)"})
    bench.write(seed=5)
    bench.run_here(trust=True)
    assert table.with_suffix(".new.csv").read_bytes() != before[0]
    assert "new version" in Run.open(bench.results).remarks[0]
    assert bench.planner(trust=True).up_to_date
    if way != "python":
        bench.run_here(changes={"data.toy.file": "other.csv"})
    bench.write(outputs={"fit": FIT})
    bench.run_here(trust=True)
    assert list(table.parent.iterdir()) == [table]
    assert (table.read_bytes(), table.stat().st_ino) == before


def test_a_study_that_reads_its_own_summary_is_refused(bench):
    bench.run_here()
    bench.write(data={"old": {"file": "results/study/summary.csv"}}, model={"value": "normal(mu, 1)"})
    with pytest.raises(InvalidStudy, match="its own run would replace"):
        bench.planner()


def test_every_edited_file_is_set_aside_each_time(bench):
    bench.write(outputs={"fit": FIT, "sim": SIM})
    bench.run_here(report=True)
    names = list(bench.published())
    assert {name.suffix for name in names} == {".csv", ".json", ".html", ".md", ".tex", ".png", ".pdf"}
    for shelf in ("1", "2"):
        edited = {name: (bench.results / name).read_bytes() + shelf.encode() for name in names}
        for name, content in edited.items():
            (bench.results / name).write_bytes(content)
        assert bench.run_here(report=True) == []
        assert {name: (bench.results / "set-aside" / shelf / name).read_bytes() for name in names} == edited
        assert bench.planner(report=True).up_to_date
    (bench.results / "report.html").write_text("mine")
    bench.run_here(changes={"seed": 2})
    assert not (bench.results / "report.html").exists()
    assert (bench.results / "set-aside/3/report.html").read_text() == "mine"


def test_whatever_stands_in_the_way_is_set_aside(bench):
    bench.run_here()
    (bench.results / "sim").write_text("a file where a folder goes")
    (bench.folder / "private.txt").write_text("private")
    (bench.results / "summary.csv").unlink()
    (bench.results / "summary.csv").symlink_to(bench.folder / "private.txt")
    bench.write(outputs={"sim": SIM})
    bench.run_here()
    assert (bench.folder / "private.txt").read_text() == "private"
    assert (bench.results / "set-aside/1/sim").read_text() == "a file where a folder goes"


@pytest.mark.parametrize(
    "link",
    [".snakemake", ".snakemake/inference", str(WORK), "staging-0", "checkpoints/KEY", "tracebacks.log"],
)
def test_no_link_in_the_store_leads_a_run_or_a_clean_outside(bench, link):
    bench.run_here()
    outside = bench.folder / "outside"
    kept = [outside / folder / "thesis.log" for folder in ("", "run", "inference/run")]
    for path in kept:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(outside))
    bench.write(seed=2)
    planner = bench.planner()
    path = planner.folder.store / link.replace("KEY", planner.tasks[0].key)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(kept[0] if path.suffix == ".log" else outside)
    with planner.folder.lock():
        planner.freeze(planner.folder.store / WORK)
    bench.run_here()
    clean()
    assert {path: path.read_text() for path in outside.rglob("*.*")} == dict.fromkeys(kept, str(outside))


@pytest.mark.parametrize("link", ["", "tasks", "checkpoints"])
def test_a_store_that_is_elsewhere_is_refused(bench, link):
    bench.run_here()
    path = bench.results / ".store" / link
    path.symlink_to(path.rename(bench.folder / "outside"))
    with pytest.raises(OSError, match="leads out"):
        bench.run_here()
    assert "leads out" in clean(status=2)


def with_a_digit_changed(content):
    place = next(i for i in range(len(content) // 2, len(content)) if content[i : i + 1].isdigit())
    return content[:place] + (b"1" if content[place : place + 1] != b"1" else b"2") + content[place + 1 :]


@pytest.mark.parametrize(
    "damage",
    [
        lambda content: content[: len(content) // 2],
        lambda content: content[:100] + bytes(8) + content[108:],
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda content: b"[]",
        with_a_digit_changed,
    ],
)
def test_each_stored_file_is_damaged_in_turn(bench, damage):
    bench.write(outputs={"fit": FIT, "sim": SIM})
    bench.run_here()
    right = {name: content for name, content in bench.published().items() if name.suffix == ".csv"}
    files = [path for path in (bench.results / ".store").rglob("*") if path.is_file() and path.stat().st_size]
    assert len(files) == 5
    for path in files:
        path.write_bytes(damage(path.read_bytes()))
        assert path.name == "owner.json" or not bench.planner().up_to_date
        assert len(bench.run_here()) == (path.parent.name == "tasks")
        assert {name: data for name, data in bench.published().items() if name.suffix == ".csv"} == right
        assert next(Run.open(bench.results).rows())[1].value == pytest.approx(4 / 3)


def test_a_damaged_checkpoint_is_computed_again(tmp_path):
    computed = []

    def block(number):
        computed.append(number)
        return {"hits": 100 + number}

    def hits():
        runner = SharedRunner(tmp_path / "task", Claims(tmp_path / "claims"), lambda: False)
        return [tally["hits"] for tally in runner("toys", range(3), block)]

    assert hits() == [100, 101, 102]
    (path,) = tmp_path.glob("task/*-1")
    path.write_bytes(path.read_bytes().replace(b": 101", b": 901"))
    assert (hits(), computed) == ([100, 101, 102], [0, 1, 2, 1])


def test_no_changed_byte_and_no_other_name_passes_for_whole(tmp_path):
    packing.write(block := tmp_path / "toys-0", {"sum": 1.5, "values": np.arange(3.0)})
    write_record(record := tmp_path / "run.json", {"tasks": [1.5]})
    assert not packing.is_whole(shutil.copy(block, tmp_path / "toys-1"))
    for path, is_sound in ((block, packing.is_whole), (record, is_intact)):
        content = path.read_bytes()
        assert is_sound(path)
        for place in range(len(content)):
            for bits in (1, 3):
                path.write_bytes(content[:place] + bytes([content[place] ^ bits]) + content[place + 1 :])
                assert not is_sound(path)


def test_a_folder_copied_without_its_store_knows_its_files(bench):
    bench.write(outputs={"fit": FIT, "sim": SIM})
    bench.run_here(report=True)
    before = bench.published()
    shutil.rmtree(bench.results / ".store")
    bench.run_here(only=["fit"], changes={"data.shift": 1})
    assert {path.name for path in bench.results.glob("[!.]*")} == {
        "summary.csv",
        "provenance.json",
        "set-aside",
    }
    del before[next(name for name in before if name.name == "provenance.json")]
    assert {name: (bench.results / "set-aside/1" / name).read_bytes() for name in before} == before
    assert bench.run_here(report=True) == ["fit", "sim"]
    assert not (bench.results / "set-aside/2").exists()
    listed = json.loads((bench.results / "provenance.json").read_text())["published_sha256"]
    assert listed.keys() == set(map(str, before))
