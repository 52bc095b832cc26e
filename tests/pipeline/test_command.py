"""The command, mostly in this process."""

import json
import os
import pty
import shutil
import subprocess
import sys
from contextlib import suppress

import pytest
from click.testing import CliRunner

from inference import __version__
from inference.cli import main
from inference.examples import examples
from inference.pipeline.verify import compare


def call(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_help_version_schema_and_completion():
    assert all(name in call("--help") for name in ("run", "check", "new", "schema", "verify"))
    assert __version__ in call("--version")
    assert "outputs" in json.loads(call("schema"))["properties"]
    assert "_INFERENCE_COMPLETE" in call("completion", "zsh")


def test_check_and_a_dry_run_write_nothing(bench):
    (bench.folder / "runs.csv").write_text("x\n1\n2\n-5\n")
    bench.write(data={"runs": {"file": "runs.csv", "where": "x > 0"}}, model={"x": "normal(mu, 1)"})
    said = call("check", "study.yaml", "--set", "sweep.seed=[1, 2]")
    assert "2 rows used; 1 dropped" in said
    assert "fit: estimate, at 2 points" in said
    assert "fit: would run" in call("run", "study.yaml", "--dry-run")
    assert not (bench.folder / "results").exists()


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["--set", "model.x=normal(muu, sigma)"], "Did you mean `mu`"),
        (["--set", "sweep.data.sigma=[1, -1]"], "data.sigma = -1"),
        (["--budget", "5 parsecs"], "--budget: `5 parsecs` is not a length of time"),
        (["--only", "fitt"], "Did you mean `fit`"),
        (["--profile", "nowhere"], "no profile `nowhere`"),
        (["absent.yaml"], "absent.yaml"),
        (["other/study.yaml"], "would share the folder"),
    ],
)
def test_an_invalid_request_exits_2_and_touches_no_result(bench, arguments, says):
    bench.run_here()
    (bench.folder / "other").mkdir()
    shutil.copy(bench.path, bench.folder / "other")
    before = {path: path.stat().st_mtime_ns for path in bench.results.rglob("*")}
    assert says in call("run", "study.yaml", *arguments, status=2)
    assert {path: path.stat().st_mtime_ns for path in bench.results.rglob("*")} == before


def test_an_unchanged_rerun_prints_the_results_without_starting_snakemake(bench, monkeypatch):
    bench.run_here()
    monkeypatch.setattr("inference.pipeline.launch.Engine.start", None)
    said = call("run", "study.yaml", "--no-report")
    assert "1.33" in said
    assert "\x1b" not in said
    assert call("run", "study.yaml", "--no-report", "--quiet") == ""


@pytest.mark.parametrize("name", examples())
def test_a_copied_example_is_valid(bench, name):
    assert name in call("new")
    call("new", name, "my folder")
    assert (bench.folder / "my folder" / "study.schema.json").exists()
    call("check", f"my folder/{name}.yaml")


def test_new_overwrites_no_work(bench):
    (bench.folder / "challenger.csv").write_text("my data")
    assert "exists" in call("new", "challenger", status=2)
    assert (bench.folder / "challenger.csv").read_text() == "my data"
    assert not (bench.folder / "challenger.yaml").exists()
    assert "Did you mean `challenger`" in call("new", "chalenger", status=2)


def test_a_terminal_gets_progress_bars_and_the_path_of_the_report(bench):
    ours, theirs = pty.openpty()
    line = [sys.executable, "-P", "-m", "inference", "run", "study.yaml"]
    with subprocess.Popen(
        line, stdout=subprocess.PIPE, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    ) as run:
        os.close(theirs)
        drawn = b""
        # Linux ends a terminal's output with an error.
        with suppress(OSError), os.fdopen(ours, "rb", buffering=0) as terminal:
            while part := terminal.read(4096):
                drawn += part
        assert run.stdout.read().decode().endswith("results/study/report.html\n")
    assert run.returncode == 0
    assert b"tasks" in drawn
    assert b"/1" in drawn
    assert b"<html" in (bench.results / "report.html").read_bytes()


def test_verify_reruns_from_the_record_of_a_moved_folder(bench):
    table = bench.folder / "runs.csv"
    table.write_text("x\n1\n2\n")
    bench.write(data={"runs": {"file": "runs.csv"}, "width": 1}, model={"x": "normal(mu, width)"})
    bench.run_here(changes={"data.width": 2})
    bench.path.unlink()
    moved = shutil.move(bench.results, bench.folder / "moved")
    assert "identical" in call("verify", moved)
    table.write_text("x\n1\n3\n")
    said = call("verify", moved, status=1)
    assert all(words in said for words in ("different", "runs.csv has changed", "quantity estimate: was 1."))
    table.unlink()
    assert "--data" in call("verify", moved, status=2)
    assert "not one study's results" in call("verify", "results", status=2)


@pytest.mark.parametrize(
    ("value", "mc_error", "status", "agrees"),
    [
        ("0.503", "0.001", "ok", True),
        ("0.51", "0.001", "ok", False),
        ("0.5", "0.001", "imprecise", False),
        ("", "", "ok", False),
    ],
)
def test_verify_allows_for_monte_carlo_error_alone(value, mc_error, status, agrees):
    old = {"output": "seen", "quantity": "p", "value": "0.5", "mc_error": "0.001", "status": "ok"}
    assert (not compare([old], [old | {"value": value, "mc_error": mc_error, "status": status}])) == agrees
