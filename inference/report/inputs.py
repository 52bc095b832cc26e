"""What went into a study, as the page shows it: the model, the priors and the data."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import PurePath
from typing import Any

from markupsafe import Markup

from inference.formula.observables import observables
from inference.report.channels import modifiers
from inference.report.mathml import equation
from inference.report.outputs import listed, shorten, shown, spelled
from inference.report.tables import Column, ShownTable

MOST_LINES, MOST_ROWS = 60, 1000
MOST_VALUES = 8
LABELS = ("meaning", "unit")
# The sections that a hypothesis may change, each with its heading and the sign in its equations.
SECTIONS = {"model": ("Model", "~"), "define": ("With", "="), "priors": ("Priors", "~")}
Record = Mapping[str, Any]


@dataclass(frozen=True)
class Equations:
    lines: list[Markup]
    left_out: int


@dataclass(frozen=True)
class ShownHypothesis:
    name: str
    changes: str
    equations: list[tuple[str, Equations]]


def equations(formulas: Record, relation: str) -> Equations:
    first = islice(formulas.items(), MOST_LINES)
    lines = [equation(name, relation, str(formula)) for name, formula in first]
    return Equations(lines, len(formulas) - len(lines))


def differential_equations(study: Record) -> tuple[Equations, str] | None:
    """The rates and initial values, and the rest of `ode` in words."""
    if not (ode := study.get("ode")):
        return None
    time, states = ode["time"], ode["states"]
    rates = {f"d{name}/d{time}": state["rate"] for name, state in states.items()}
    initial = {f"{name}({ode['start']})": state["initial"] for name, state in states.items()}
    words = [f"They are solved {'for each ' + ode['by'] if ode['by'] else 'once'}, and read at each {time}."]
    for name, state in states.items():
        if add := state["add"]:
            words.append(shorten(f"At {add['at']}, {name} jumps by {add['amount']}.", 400))
    return equations(rates | initial, "="), " ".join(words)


def hypotheses(study: Record) -> Iterator[ShownHypothesis]:
    for name, changes in islice(study.get("hypotheses", {}).items(), MOST_LINES):
        words = [spelled(changes.get("fix", {}))]
        for of, (low, high) in changes.get("range", {}).items():
            words.append(f"{shown(low)} ≤ {of} ≤ {shown(high)}")
        if changes.get("odds", 1) != 1:
            words.append(f"prior odds {shown(changes['odds'])}")
        parts = []
        for key, (title, relation) in SECTIONS.items():
            formulas = changes.get(key, {})
            words += [f"without {of} in {key}" for of, formula in formulas.items() if formula == "remove"]
            if kept := {of: formula for of, formula in formulas.items() if formula != "remove"}:
                parts.append((title, equations(kept, relation)))
        text = shorten("; ".join(filter(None, words)), 400)
        yield ShownHypothesis(name, text or ("" if parts else "the study as it stands"), parts)


def channels(study: Record) -> ShownTable:
    rows = [
        (
            channel["name"],
            sample["name"],
            f"{channel['bins']:,}",
            f"{sample['nominal']:.4g}",
            modifiers(sample),
        )
        for channel in (study.get("templates") or {}).get("channels", ())
        for sample in channel["samples"]
    ]
    return _table(("channel", "sample", "bins", "nominal total", "modifiers"), rows, keys=2)


def parameters(study: Record) -> ShownTable:
    rows = []
    for name, keys in study.get("parameters", {}).items():
        values = _values_allowed(keys, latent=name in study.get("model", {}))
        rows.append((name, keys.get("label", ""), keys.get("unit", ""), values))
    return _table(("name", "meaning", "unit", "values"), rows)


def _values_allowed(keys: Record, latent: bool) -> str:
    low, high = float(keys.get("min", -math.inf)), float(keys.get("max", math.inf))
    span = {
        (True, True): f"from {shown(low)} to {shown(high)}",
        (True, False): f"at least {shown(low)}",
        (False, True): f"at most {shown(high)}",
        (False, False): "any",
    }[math.isfinite(low), math.isfinite(high)]
    parts = (
        span if keys.get("fixed") is None else f"fixed at {shown(keys['fixed'])}",
        keys.get("terms") and f"the terms {keys['terms']}",
        keys.get("integer") and "whole numbers",
        f"{keys['size']:,} elements" if (keys.get("size") or 0) > 1 else "",
        keys.get("index") and f"one for each {keys['index']}",
        keys.get("ordered") and "increasing",
        "latent" if latent else "",
    )
    return "; ".join(filter(None, parts))


def data(study: Record) -> ShownTable:
    rows, modelled = [], {name for key in study.get("model", {}) for name in observables(key)}
    for name, about in study.get("data", {}).items():
        observed = {name, name.rpartition(".")[2]} & modelled
        role = "planned" if about.get("planned") else "observed" if observed else "given"
        role = "blind" if about.get("blind") else role
        if formula := about.get("formula"):
            role += f", as {shorten(formula, 80)}"
        shape, values = about.get("shape") or (), about.get("values")
        values = values if isinstance(values, list) else [] if values is None else [values]
        first = ", ".join(map(shown, values[:MOST_VALUES]))
        more = ", …" if values and math.prod(shape) > MOST_VALUES else ""
        size = " by ".join(f"{length:,}" for length in shape)
        rows.append((name, role, about.get("unit", ""), size, first + more))
    return _table(("name", "role", "unit", "size", "values"), rows)


def files(study: Record) -> Iterator[tuple[str, str]]:
    """Each data file, and how it was read."""
    for record in islice(study.get("tables", ()), MOST_LINES):
        text = f"Read as {record['how'].rstrip('.')}. " if record["how"] else ""
        if record["rows"] is not None:
            text += f"Rows used: {record['kept']:,} of {record['rows']:,}."
        if dropped := "; ".join(f"{count:,} ({why})" for why, count in record["dropped"].items() if count):
            text += f" Left out: {dropped}."
        yield _file(record), text


def _file(record: Record) -> str:
    """A data file's name without its folders, which may be private."""
    return PurePath(record["path"]).name or str(record["name"])


def provenance(record: Record) -> ShownTable:
    timings = record.get("timings", {})
    seconds = timings.get("output_seconds", {})
    rows = [
        ("study file", record.get("study_file")),
        ("run at", record.get("created")),
        ("seed", record.get("seed")),
        ("software", ", ".join(f"{name} {version}" for name, version in record.get("versions", {}).items())),
        ("platform", " ".join(record.get("platform", {}).values())),
        ("device", ", ".join(record.get("device", {}).get("names", ()))),
        ("computing time", listed([f"{name} {value:.1f} s" for name, value in seconds.items()], most=12)),
        ("SHA-256 of summary.csv", record.get("summary_sha256")),
        *((f"SHA-256 of {_file(file)}", file["sha256"]) for file in record.get("data", ()) if file["sha256"]),
    ]
    return _table(
        ("item", "value"),
        [(item, str(value)) for item, value in dict.fromkeys(rows) if value not in (None, "")],
    )


def _table(headings: tuple[str, ...], rows: list[Any], keys: int = 1) -> ShownTable:
    columns = [
        Column(heading, [row[i] for row in rows[:MOST_ROWS]], labels=heading in LABELS)
        for i, heading in enumerate(headings)
    ]
    columns = [column for column in columns if any(column.cells)]
    return ShownTable(columns[:keys], columns[keys:], max(len(rows) - MOST_ROWS, 0))
