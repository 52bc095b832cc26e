"""A results folder can be sent: it names no folder or host, and shows no data that go unused."""

import json
import re
import shutil
import socket
import sys

import pytest

from inference.errors import OutputFailed
from inference.outputs.estimate import run as estimate
from inference.pipeline import RunStopped, launch
from inference.pipeline.request import Planner, Request
from inference.pipeline.running import Session, Settings
from inference.pipeline.software import PACKAGE
from inference.pipeline.verify import verify


def leaks(results, *secrets):
    words = [*map(re.escape, map(str, (*secrets, sys.prefix, PACKAGE))), rf"Host: {socket.gethostname()}"]
    files = (path for path in results.rglob("*") if path.is_file())
    return [path for path in files if re.search("|".join(words).encode(), path.read_bytes())]


@pytest.fixture
def private(bench):
    """Moves the study down into a folder of its own, beside a private one."""
    (bench.folder / "private").mkdir()
    (bench.folder / "private" / "pay.csv").write_text("salary,grade\n987651,1\n987652,2\n987653,3\n")
    (bench.folder / "sent").mkdir()
    bench.path = bench.path.rename(bench.folder / "sent" / "study.yaml")
    return bench.folder / "private" / "pay.csv"


def test_a_whole_run_leaves_no_path_and_verifies_from_anywhere(bench, private, command, monkeypatch):
    (bench.path.parent / "own.py").write_text("import helper\ndef moved(x): return x + helper.N\n")
    (bench.path.parent / "helper.py").write_text("N = 1\n")
    bench.write(
        python=str(bench.path.parent / "own.py"),
        data={"pay": {"file": str(private)}},
        model={"grade": "normal(moved(mu), 1)"},
    )
    results = bench.folder / "far" / "away"
    command("run", "study.yaml", "--results", results, "--trust", "--cores", 1, cwd=bench.path.parent)
    assert not leaks(results, bench.folder.name, "/sent")
    assert "../private/pay.csv" in (results / "study" / "report.html").read_text()
    monkeypatch.chdir(results)
    moved = shutil.move(results / "study", bench.folder / "moved")
    assert verify(moved, None, 1, trust=True).finding == "identical"


def test_failures_leave_no_path(bench, monkeypatch):
    def faulty(options, model, context):
        if context.output == "a":
            raise OutputFailed(f"Nothing is in {bench.folder}/my data/x or /srv/alice/x.")
        raise KeyError(bench.folder)

    bench.write(outputs={"a": {"kind": "estimate"}, "b": {"kind": "estimate"}})
    monkeypatch.setattr(estimate, "run", faulty)
    bench.run_here()
    assert "KeyError" in (bench.results / ".store" / "tracebacks.log").read_text()
    assert not leaks(bench.results, bench.folder.name, "alice")


def test_a_run_that_stops_keeps_its_logs_without_paths(bench, monkeypatch):
    def run(self, directory, *others):
        (directory / "snakemake.log").write_text(
            f"  Host: {socket.gethostname()}\nIt failed in {directory}\n"
        )
        (directory / launch.WORK / "job.log").write_text(f'File "{PACKAGE}/cli.py" on {socket.gethostname()}')
        raise RunStopped

    monkeypatch.setattr(launch.Engine, "start", lambda self: None)
    monkeypatch.setattr(launch.Engine, "run", run)
    with pytest.raises(RunStopped), Session([bench.path], Settings()) as session:
        session.carry_out(session.planners[0])
    assert (bench.results / ".store/snakemake.log").read_text() == "It failed in …/.store\n"
    assert (
        bench.results / ".store" / launch.WORK / "job.log"
    ).read_text() == 'File "…/inference/cli.py" on …'
    assert not leaks(bench.results, bench.folder.name)


@pytest.mark.parametrize(
    "sections",
    [
        {"data": {"copy": "pay.salary"}},
        {"data": {"kind": "pay.salary", "min": "pay.salary"}},
        {"data": {"pay": {"file": "../private/pay.csv", "where": "salary > 0"}}},
        {"data": {"all": {"matrix": "../private/pay.csv"}}},
        {"data": {"pay": {"file": "link.csv"}, "copy": "salary"}},
        {"hypotheses": {"unused": {"fix": {"mu": "salary[0]"}}}},
        {"parameters": {"mu": None, "unused": {"fixed": "salary[0]"}}, "define": {"spare": "unused"}},
        {"define": {"unused": "mu * salary"}},
        {"priors": {"mu": "normal(mean(salary), 1)"}},
        {"hypotheses": {"unused": {"model": {"x": "normal(mu + salary, 1)"}}}},
    ],
)
def test_data_that_no_output_reads_are_not_shown(bench, private, sections):
    (bench.path.parent / "link.csv").symlink_to(private)
    data = bench.study["data"] | {"pay": {"file": "../private/pay.csv"}} | sections.get("data", {})
    bench.write(**sections | {"data": data})
    bench.run_here()
    assert not leaks(bench.results, "987651", "987,651")
    assert json.loads((bench.results / "provenance.json").read_text())["outside_files"] == [
        "../private/pay.csv"
    ]


def test_all_that_the_model_reads_is_shown(bench):
    (bench.folder / "runs.csv").write_text("count,site,time\n1,a,2\n2,b,3\n")
    bench.write(
        data={"runs": {"file": "runs.csv"}, "hours": "time / 60", "widest": 9, "spare": 1, "scale": 2},
        parameters={"rate": {"index": "site", "min": 0}},
        define={"expected": "rate[site] * hours", "flux": "rate / scale"},
        model={"count": "poisson(expected)"},
        priors={"rate": "uniform(0, widest)"},
        outputs={"belief": {"kind": "posterior", "of": ["flux"]}},
    )
    description = Planner(Request(bench.path)).found.description
    assert description["data"].keys() == {"runs.count", "runs.site", "runs.time", "hours", "widest", "scale"}
    assert description["outside_files"] == []
