"""What a run says while it is at work, and how `budget` limits that work."""

import re

import pytest

from inference.numerics.compiling import CompileClock
from inference.outputs.registry import wording_of
from inference.pipeline.progress import Watcher, in_words
from inference.pipeline.worker import Worker
from inference.report.terminal import Printer
from inference.store import write_json
from inference.study.fields import duration

TOYS = {"kind": "test", "h0": {"mu": 0}, "via": "toys", "precision": 1e-5}


def test_outputs_are_printed_in_order_as_they_finish(bench, capsys):
    bench.write(outputs={name: {"kind": "estimate"} for name in ("one", "two", "three")})
    planner, work = bench.planner(), bench.folder / "work"
    with planner.folder.lock():
        plan = planner.freeze(work)
        watcher, worker = Watcher(plan, work, Printer(wording_of)), Worker(plan, next(iter(plan.jobs)))

        def finish(position):
            worker.tasks = [plan.tasks[position]]
            worker.run()
            watcher.print_finished(watcher.update())
            return capsys.readouterr()

        assert re.findall(r"^\w+", finish(0).out, re.MULTILINE) == ["one"]
        out_of_turn = finish(2)
        assert out_of_turn.out == ""
        assert "three is finished. The best fit has mu = 1.33" in out_of_turn.err
        write_json(work / "any.activity", ["two", True])
        assert in_words(watcher.bars()) == "2 of 3 tasks are done; two: compiling"
        assert re.findall(r"^\w+", finish(1).out, re.MULTILINE) == ["two", "three"]


def test_compiling_within_compiling_counts_once(monkeypatch):
    clock, times = CompileClock(), iter([10.0, 13.0, 15.0])
    monkeypatch.setattr("inference.numerics.compiling.time", type("", (), {"monotonic": times.__next__}))
    clock.began("/jax/core/compile/outer", 0)
    clock.began("/jax/core/compile/inner", 0)
    clock.ended("/jax/core/compile/inner", 0)
    assert clock.seconds() == 3
    clock.ended("/jax/core/compile/outer", 0)
    assert clock.seconds() == 5


@pytest.mark.parametrize(("text", "seconds"), [(90, 90), ("90s", 90), ("5 min", 300), ("1.5H", 5400)])
def test_a_budget_is_read_as_people_type_it(text, seconds):
    assert duration(text) == seconds


def test_the_budget_sets_the_toys_and_reruns_only_what_simulates(bench):
    bench.write(outputs={"fit": {"kind": "estimate"}, "zero": TOYS})

    def toys():
        (row,) = bench.rows(quantity="p")
        assert row["status"] == "imprecise"
        return int(re.search(r"limit of ([\d,]+) toys", row["note"])[1].replace(",", ""))

    bench.run_here(changes={"budget": "0.1s"})
    few = toys()
    assert bench.run_here(changes={"budget": 0.3}) == ["zero"]
    assert toys() == pytest.approx(3 * few, abs=3)
