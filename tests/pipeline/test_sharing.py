"""The runner: tallies in order, whoever computed them."""

import re
import subprocess
import sys
import tracemalloc
from itertools import islice

import numpy as np
import pytest

from inference.pipeline.progress import watching
from inference.pipeline.sharing import Claims, FinishedElsewhere, SharedRunner

# Claims block 1, says so, and never finishes it.
STUCK = """
import pathlib, sys
from inference.pipeline.sharing import Claims, SharedRunner
folder = pathlib.Path(sys.argv[1])
def block(number):
    if number == 1:
        print("stuck", flush=True)
        input()
    return {"number": number, "by": "other"}
list(SharedRunner(folder / "task", Claims(folder / "claims"), lambda: False)("toys", range(6), block))
"""


@pytest.fixture
def runner(tmp_path):
    return SharedRunner(tmp_path / "task", Claims(tmp_path / "claims"), lambda: False)


def test_a_tally_keeps_its_values_and_types(runner):
    tally = {
        "int": 2**70,
        "float": 0.1,
        "scalar": np.float64("inf"),
        "count": np.int32(3),
        "flags": np.array([True, False]),
        "empty": np.zeros((0, 2)),
        "matrix": np.arange(6.0).reshape(2, 3).T,
    }
    (back,) = runner("toys", range(1), lambda number: tally)
    for name, value in tally.items():
        assert type(back[name]) is type(value)
        np.testing.assert_array_equal(back[name], value, strict=True)
    assert back["matrix"].flags.writeable


def test_a_checkpoint_is_used_unless_it_is_cut_short(runner):
    list(runner("toys", range(4), lambda number: {"by": "first"}))
    damaged = next(runner.folder.glob("*-2"))
    damaged.write_bytes(damaged.read_bytes()[:-3])
    tallies = runner("toys", range(5), lambda number: {"by": "second"})
    assert [tally["by"] for tally in tallies] == ["first", "first", "second", "first", "second"]
    assert next(runner("other toys", range(1), lambda number: {"by": "third"}))["by"] == "third"


@pytest.mark.parametrize("killed", [False, True])
def test_a_stuck_or_killed_process_holds_nobody_up(runner, tmp_path, killed):
    computed = []

    def block(number):
        computed.append(number)
        return {"number": number, "by": "me"}

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK, tmp_path], **pipes) as other:
        assert other.stdout.readline() == b"stuck\n"
        if killed:
            other.kill()
            other.wait()
        tallies = list(runner("toys", range(6), block))
        other.kill()
    assert [tally["number"] for tally in tallies] == list(range(6))
    assert [tally["by"] for tally in tallies] == ["other"] + 5 * ["me"]
    assert computed == ([1, 2, 3, 4, 5] if killed else [2, 3, 4, 5, 1])


def test_errors_come_in_the_order_of_their_blocks(runner, tmp_path):
    def block(number):
        raise ValueError(f"block {number}")

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", STUCK, tmp_path], **pipes) as other:
        other.stdout.readline()
        with pytest.raises(ValueError, match="block 1"):
            list(runner("toys", range(6), block))
        other.kill()


def test_work_stops_once_the_result_exists(runner):
    tallies = runner("toys", range(3), lambda number: {})
    next(tallies)
    runner.is_finished = lambda: True
    with pytest.raises(FinishedElsewhere):
        next(tallies)


def test_memory_does_not_grow_with_the_blocks(runner):
    tracemalloc.start()
    total = sum(tally["sums"][0] for tally in runner("toys", range(200), lambda n: {"sums": np.ones(10_000)}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert total == 200
    assert peak < 20 * 80_000


def test_the_progress_of_a_long_task_reaches_the_terminal(bench, monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("inference.pipeline.sharing.PROGRESS_SECONDS", 0)
    monkeypatch.setattr("inference.pipeline.progress.QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr.isatty", lambda: True)
    planner = bench.planner()
    with planner.folder.lock(), watching(plan := planner.plan(), bench.folder, None) as tick:
        claims = Claims(bench.folder / "claims")
        runner = SharedRunner(planner.folder.checkpoints(plan.tasks[0].key), claims, lambda: False)
        list(islice(runner("toys", range(40), lambda number: {}), 7))
        tick()
    assert re.search(r"fit.* 7/40.*0:00:\d\d left", capsys.readouterr().err)
