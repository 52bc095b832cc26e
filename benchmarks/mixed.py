"""Mixed models beside lme4, whole command against whole script: `python -m benchmarks.mixed [SHARE]`.

lme4 refits a few toys, and is credited with every core. SHARE scales our numbers of toys.
"""

import io
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import CORES, Measurement, number, run_study, table, timed
from benchmarks.toys import ROOT, same_share

DATA = ROOT.parent / "shared" / "reference" / "regression"
SCRIPT = ["Rscript", str(ROOT / "benchmarks" / "peers" / "lme4.R")]
ROWS, SUBJECTS, ITEMS = 100_000, 3_000, 1_000


class Toys(NamedTuple):
    """A test that the coefficient of `column` has `value`."""

    work: str
    file: str
    # The response, for us and for R.
    responses: tuple[str, str]
    # Ours is "normal" or the trials of a binomial.
    family: str
    column: str
    value: float
    groups: str
    toys: int
    their_toys: int
    target: float


CBPP = "incidence", "cbind(incidence, size - incidence)"
TOYS = (
    Toys(
        "random slopes",
        "sleepstudy",
        ("Reaction",) * 2,
        "normal",
        "Days",
        8,
        "(Days | Subject)",
        500_000,
        300,
        100,
    ),
    Toys("binomial herds", "cbpp", CBPP, "size", "period", -0.35, "(1 | herd)", 60_000, 60, 50),
    Toys("crossed, normal", "crossed", ("y", "y"), "normal", "x", 0.1, "(x | s) + (1 | i)", 30_000, 80, 30),
    Toys("crossed, binary", "crossed", ("k", "k"), "1", "x", 0.15, "(1 | s) + (1 | i)", 8_000, 30, 30),
)


def has_lme4() -> bool:
    check = ["Rscript", "-e", "library(lme4)"]
    return bool(shutil.which("Rscript")) and not subprocess.run(check, capture_output=True).returncode


def study(response: str, family: str, terms: str, output: dict) -> str:
    is_normal = family == "normal"
    line = "normal(linear(b), sigma)" if is_normal else f"binomial({family}, logistic(linear(b)))"
    return json.dumps(
        {
            "data": {"rows": {"file": "rows.csv"}},
            "parameters": {"b": {"terms": terms}, **({"sigma": {"min": 0}} if is_normal else {})},
            "model": {response: line},
            "outputs": {"it": output},
        }
    )


def toys_beside_lme4(case: Toys, share: float) -> Measurement:
    path, toys, terms = DATA / f"{case.file}.csv", int(case.toys * share), f"{case.column} + {case.groups}"
    test = {"kind": "test", "h0": {f"b[{case.column}]": case.value}, "via": "toys", "toys": toys}
    timing, rows = run_study(
        study(case.responses[0], case.family, terms, test), {"rows.csv": path.read_bytes()}
    )
    null = f"offset({case.value} * {case.column}) + {case.groups}"
    formulas = [f"{case.responses[1]} ~ {right}" for right in (terms, null)]
    family = "normal" if case.family == "normal" else "binomial"
    theirs = json.loads(
        timed([*SCRIPT, str(path), family, *formulas, str(case.their_toys)], ROOT).output.splitlines()[-1]
    )
    p, statistic = number(rows, quantity="p"), number(rows, quantity="statistic")
    return Measurement(
        f"{toys:,} toys: {case.work} (`{case.file}`)",
        timing.seconds,
        "lme4",
        theirs["start"] + theirs["seconds"] * toys / case.their_toys / CORES,
        case.target,
        # For one factor we use quadrature, and lme4 uses Laplace's method.
        abs(statistic / theirs["statistic"] - 1) < 0.02 and same_share(p, theirs["p"], case.their_toys),
        f"p = {p:.3f}, and {theirs['p']:.3f} from {case.their_toys} toys",
    )


def large_rows() -> bytes:
    rng, text = np.random.default_rng(0), io.BytesIO()
    s, i, x = rng.integers(SUBJECTS, size=ROWS), rng.integers(ITEMS, size=ROWS), rng.normal(size=ROWS)
    y = rng.normal(50 + 2 * x + rng.normal(0, 7, SUBJECTS)[s] + rng.normal(0, 4, ITEMS)[i], 10)
    np.savetxt(text, np.column_stack([s, i, x, y]), "%.8g", ",", header="s,i,x,y", comments="")
    return text.getvalue()


def large_fit() -> Measurement:
    content, terms = large_rows(), "x + (1 | s) + (1 | i)"
    timing, rows = run_study(study("y", "normal", terms, {"kind": "estimate"}), {"rows.csv": content})
    with tempfile.TemporaryDirectory() as name:
        (Path(name) / "rows.csv").write_bytes(content)
        peer = timed([*SCRIPT, "rows.csv", "normal", f"y ~ {terms}"], Path(name))
    theirs = json.loads(peer.output.splitlines()[-1])["log_likelihood"]
    return Measurement(
        f"one fit of {ROWS:,} rows, with {SUBJECTS:,} by {ITEMS:,} crossed effects, in 2 GB",
        timing.seconds,
        "lme4",
        peer.seconds,
        1,
        abs(number(rows, quantity="log_likelihood") - theirs) < 0.01,
        f"{timing.megabytes:.0f} MB, and {peer.megabytes:.0f} MB",
    )


def measure(share: float = 1.0) -> Iterator[Measurement]:
    if not has_lme4():
        print("mixed: R with lme4 is not installed, so it is skipped.")
        return
    if DATA.is_dir():
        yield from (toys_beside_lme4(case, share) for case in TOYS)
    else:
        print("mixed: the reference data are not beside the checkout, so the toys are skipped.")
    yield large_fit()


if __name__ == "__main__":
    print(table(measure(*map(float, sys.argv[1:]))))
