"""Parts that many sentences share."""

from collections.abc import Sequence

from inference.report.outputs import Line, Output, listed, spelled

Lines = Sequence[Line]


def having(lines: Lines, quantity: str) -> list[tuple[Line, float]]:
    return [(line, value) for line in lines if (value := line.value(quantity)) is not None]


def named(output: Output, of: str) -> str:
    return of if output.label(of) == of else f"{output.label(of)} ({of})"


def unit_of(output: Output, line: Line) -> str:
    return f" {output.unit(line.of)}" if output.unit(line.of) else ""


def at_truth(line: Line, among: Lines = ()) -> str:
    """The true values, less those that all the lines share."""
    varied = {k: v for k, v in line.truth.items() if any(other.truth.get(k) != v for other in among)}
    truth = varied or line.truth
    parts = [f"{k} is drawn from its prior" if v == "prior" else spelled({k: v}) for k, v in truth.items()]
    return f" when {listed(parts)}" if parts else ""


def flag(line: Line, quantity: str) -> str:
    status = line.rows[quantity].status
    return "" if status == "ok" else f" ({status.replace('_', ' ')})"
