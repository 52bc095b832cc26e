"""Mixed models beside lme4, whole command against whole script: `python -m benchmarks.mixed [SHARE]`.

lme4 refits a few toys, and is credited with every core. SHARE scales our numbers of toys.
Then come default outputs of classic models, which `python -m benchmarks.mixed defaults` times in full.
"""

import io
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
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


class Classic(NamedTuple):
    """A model of a reference table, with the nulls to test and the quantities to give an interval."""

    table: dict
    parameters: dict
    model: dict
    nulls: tuple[dict, ...]
    intervals: tuple[str, ...]
    data: dict | None = None


SCALE, NORMAL = {"min": 0}, "normal(linear(b), sigma)"
# The first null of each is its slowest.
CLASSICS = {
    "warpbreaks": Classic(
        {},
        {"b": {"terms": "wool * tension"}, "sigma": SCALE},
        {"breaks": NORMAL},
        ({"drop": "wool:tension"}, {"sigma": 9}),
        ("b[wool=B]",),
    ),
    "birthwt": Classic(
        {},
        {"b": {"terms": "age + lwt + factor(race) + smoke + I(ptl > 0) + ht + ui"}},
        {"low": "bernoulli(logistic(linear(b)))"},
        ({"drop": "ht"}, {"drop": "I(ptl > 0)"}),
        ("b[smoke]",),
    ),
    "sleepstudy": Classic(
        {},
        {"b": {"terms": "Days + (Days | Subject)"}, "sigma": SCALE},
        {"Reaction": NORMAL},
        ({"drop": "(Days | Subject)"}, {"drop": "(0 + Days | Subject)"}, {"drop": "Days"}, {"b[Days]": 8}),
        ("b[Days]", "b.sd[Days|Subject]"),
    ),
    "Penicillin": Classic(
        {},
        {"b": {"terms": "(1 | plate) + (1 | sample)"}, "sigma": SCALE},
        {"diameter": NORMAL},
        ({"drop": "(1 | sample)"}, {"drop": "(1 | plate)"}, {"b[Intercept]": 21.5}),
        ("b[Intercept]", "b.sd[Intercept|sample]"),
    ),
    "cbpp": Classic(
        {},
        {"b": {"terms": "factor(period) + (1 | herd)"}},
        {"incidence": "binomial(size, logistic(linear(b)))"},
        ({"drop": "(1 | herd)"}, {"drop": "factor(period)"}, {"b[period=2]": -0.5}),
        ("b[period=2]", "b.sd[Intercept|herd]"),
    ),
    "bcg": Classic(
        {},
        {"mu": None, "tau": SCALE, "theta": {"size": "len(y)"}},
        {"theta": "normal(mu, tau)", "y": "normal(theta, se)"},
        ({"tau": 0}, {"mu": 0}),
        ("mu", "tau"),
        {
            "y": "log(tpos / (tpos + tneg) / (cpos / (cpos + cneg)))",
            "se": "sqrt(1 / tpos - 1 / (tpos + tneg) + 1 / cpos - 1 / (cpos + cneg))",
        },
    ),
    "DNase": Classic(
        {"where": "Run == 1"},
        {"A": None, "B": None, "ED50": SCALE, "hill": SCALE, "sigma": SCALE},
        {"density": "normal(A + (B - A) / (1 + (ED50 / conc)^hill), sigma)"},
        ({"ED50": 3}, {"hill": 1}),
        ("ED50",),
    ),
    "housing": Classic(
        {"repeat": "Freq", "levels": {"Sat": ["Low", "Medium", "High"]}},
        {"b": {"terms": "Infl + Type + Cont"}, "gap": SCALE},
        {"Sat": "ordered_logistic(linear(b), [0, gap])"},
        ({"drop": "Infl"}, {"drop": "Cont"}),
        ("b[Cont=Low]",),
    ),
}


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


def classic(name: str, outputs: dict, options: Sequence[str] = ()) -> tuple[float, list[dict[str, str]]]:
    case = CLASSICS[name]
    data = {"rows": {"file": "rows.csv", **case.table}, **(case.data or {})}
    text = json.dumps({"data": data, "parameters": case.parameters, "model": case.model, "outputs": outputs})
    timing, rows = run_study(text, {"rows.csv": (DATA / f"{name}.csv").read_bytes()}, options)
    return timing.seconds, rows


def defaults(name: str, every: bool) -> Iterator[Measurement]:
    """The default outputs of a model, each in a command of its own; or only its slowest test."""
    case = CLASSICS[name]
    outputs = [{"kind": "test", "h0": null} for null in case.nulls]
    outputs += [{"kind": "interval", "of": of} for of in case.intervals] + [{"kind": "estimate"}]
    for output in outputs if every else outputs[:1]:
        seconds, rows = classic(name, {"it": output})
        asked = [f"{key}: {value}" for key, value in output.get("h0", {}).items()] or [output.get("of")]
        work = " of ".join([output["kind"], *(f"`{one}`".replace("|", "\\|") for one in asked if one)])
        statuses = sorted({row["status"] for row in rows})
        found = [f"p = {float(row['value']):.2g}" for row in rows if row["quantity"] == "p" and not row["of"]]
        note = ", ".join([*found, *(f"`{status}`" for status in statuses)])
        yield Measurement(
            f"default {work} (`{name}`)", seconds, target=15, agree=statuses == ["ok"], note=note
        )


def subjects_needed() -> Measurement:
    """On the subjects' own slopes it is a t test, whose power passes 0.8 between 37 and 38."""
    solve = {"for": "groups.Subject", "power": 0.8, "between": [10, 80]}
    plan = {"kind": "power", "test": "slope", "truth": {"b[Days]": 3}, "others": "fit", "solve": solve}
    outputs = {"slope": {"kind": "test", "h0": {"drop": "Days"}}, "plan": plan}
    seconds, rows = classic("sleepstudy", outputs, ["--only", "plan"])
    (row,) = (row for row in rows if row["quantity"] == "required")
    found, is_ok = float(row["value"]), row["status"] == "ok"
    work, note = "the subjects needed for 80% power (`sleepstudy`)", f"{found:g}, `{row['status']}`"
    return Measurement(work, seconds, target=30, agree=is_ok and abs(found - 38) <= 1, note=note)


def measure(share: float = 1.0) -> Iterator[Measurement]:
    if not has_lme4():
        print("mixed: R with lme4 is not installed, so it is skipped.")
        return
    if DATA.is_dir():
        yield from (toys_beside_lme4(case, share) for case in TOYS)
    else:
        print("mixed: the reference data are not beside the checkout, so the toys are skipped.")
    yield large_fit()
    if DATA.is_dir():
        yield subjects_needed()
        yield from (
            row for name in ("sleepstudy", "Penicillin", "cbpp", "housing") for row in defaults(name, False)
        )


if __name__ == "__main__":
    if sys.argv[1:2] == ["defaults"]:
        print(table(row for name in sys.argv[2:] or CLASSICS for row in defaults(name, True)))
    else:
        print(table(measure(*map(float, sys.argv[1:]))))
