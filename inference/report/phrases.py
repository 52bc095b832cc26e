"""Parts that many sentences share."""

from collections.abc import Mapping
from typing import Any

from inference.report import rounding
from inference.report.outputs import Lines, Output, ResultLine, is_number, listed, setting_name, shown
from inference.report.quantities import rounded
from inference.report.rounding import percent, typeset


def having(lines: Lines, quantity: str) -> list[tuple[ResultLine, float]]:
    """The lines that have a value of that quantity, each with the value."""
    return [(line, value) for line in lines if (value := line.value(quantity)) is not None]


def number(line: ResultLine, quantity: str) -> str:
    """A result, rounded and typeset."""
    return typeset(rounded(line, quantity)[0])


def named(output: Output, of: str) -> str:
    return of if output.label(of) == of else f"{output.label(of)} ({of})"


def unit_of(output: Output, line: ResultLine) -> str:
    return f" {output.unit(line.of)}" if output.unit(line.of) else ""


def equalities(settings: Mapping[str, Any]) -> str:
    """Settings as "a = 1, b = 2", with the numbers typeset for a sentence."""
    texts = {k: typeset(shown(v)) if is_number(v) else shown(v) for k, v in settings.items()}
    return ", ".join(f"{setting_name(name)} = {text}" for name, text in texts.items())


def at_truth(line: ResultLine, among: Lines = ()) -> str:
    """The clause " when mu = 1", with the true values that set this line apart from the others."""
    varied = {k: v for k, v in line.truth.items() if any(other.truth.get(k) != v for other in among)}
    truth = varied or line.truth
    parts = [f"{k} is drawn from its prior" if v == "prior" else equalities({k: v}) for k, v in truth.items()]
    return f" when {listed(parts)}" if parts else ""


def flag(line: ResultLine, quantity: str) -> str:
    """The status in brackets, to follow a number that is not `ok`."""
    status = line.rows[quantity].status
    return "" if status == "ok" else f" ({status.replace('_', ' ')})"


def share(line: ResultLine, quantity: str) -> str:
    """A percentage, rounded to its Monte Carlo error."""
    value, mc_error = line.value(quantity) or 0.0, line.mc_error(quantity)
    if not mc_error or not value:
        return percent(value) + flag(line, quantity)
    place = max(rounding.last_place(100 * mc_error, 1), rounding.share_place(value) + 2)
    place = min(place, rounding.last_place(100 * value, 1))
    return f"{rounding.at_place(100 * value, place)}%{flag(line, quantity)}"
