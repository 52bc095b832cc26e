"""summary.csv holds each stored row, however its line is put together."""

import csv
import hashlib
import math

import numpy as np

from inference.pipeline.publish import FEWEST_BESIDE_THE_REPORT
from inference.pipeline.summary import Summary
from inference.records import Result, Row
from inference.store import Results, Run, Task, record_of
from inference.tabular import summary_columns, summary_record, write_csv

TEXTS = ["", "{0}", "}{", 'a, "b"', "two\nlines", "=1+1", "é"]
NUMBERS = [None, math.nan, math.inf, -0.5, 1, 1.0, 1e-300]


def test_lines_are_those_of_the_csv_module_and_a_second_attempt_doubles_none(tmp_path):
    rng, tasks, rows = np.random.default_rng(0), [], {}

    def pick(values):
        return values[rng.integers(len(values))]

    def row():
        truth = pick([{}, {}, {"mu": 1}, {"mu": 1.0}, {"mu": "{x}"}])
        return Row("estimate", pick(NUMBERS), pick(TEXTS[:3]), pick(NUMBERS), note=pick(TEXTS), truth=truth)

    (tmp_path / ".store/batches").mkdir(parents=True)
    for key in map(str, range(300)):
        point = {pick(["data.a", "data.{b}"]): pick([*TEXTS, *NUMBERS[2:], True, [1, "a"], {"k": 2}])}
        tasks.append(Task("fit", "estimate", point, key))
        rows[key] = [row() for _ in range(3)]
    results = Results(tmp_path)
    results.write({key: record_of(Result(rows[key], tables={"t": {"x": [1]}}), (), {}) for key in rows})
    for _ in range(2):
        Summary(results, tasks).write(tmp_path)

    records = [summary_record(t.output, t.kind, t.point, each) for t in tasks for each in rows[t.key]]
    columns = summary_columns(records)
    write_csv(tmp_path / "wanted.csv", columns, (map(record.get, columns) for record in records))
    assert (tmp_path / "summary.csv").read_bytes() == (tmp_path / "wanted.csv").read_bytes()
    stacked = [list(csv.reader(path.read_text("utf-8").splitlines())) for path in tmp_path.glob("fit/*")]
    assert sum(len(lines) - 1 for lines in stacked) == 300


def test_a_long_sweep_publishes_its_numbers_beside_its_report(bench, command):
    bench.write(sweep={"data.shift": {"from": 0, "to": 1, "steps": FEWEST_BESIDE_THE_REPORT}})
    command("run", "study.yaml", "--cores", 2)
    found = [float(row["value"]) + float(row["data.shift"]) for row in bench.rows(quantity="estimate")]
    assert len(found) == FEWEST_BESIDE_THE_REPORT and np.allclose(found, 7 / 5.25)
    digest = Run.open(bench.results).provenance["summary_sha256"]
    assert digest == hashlib.sha256(bench.summary()).hexdigest()
    assert digest in (bench.results / "report.html").read_text(encoding="utf-8")
