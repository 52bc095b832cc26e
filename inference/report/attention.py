"""What a reader must know before using the numbers: statuses, notes, and approximations that fail."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from inference.records import Status
from inference.report.outputs import Output, ResultLine, listed, once_per_output, spelled
from inference.report.phrases import number
from inference.verdicts import GRAVITY

# An asymptotic answer misleads when it is this far off, by more than the Monte Carlo noise.
P_RATIO = 1.5
SHARE_OF_WIDTH = 0.1
NOISE = 3
# Kallioinen et al. 2023.
SENSITIVE = 0.05


@dataclass(frozen=True)
class Notice:
    status: str
    text: str


@once_per_output
def notices(output: Output, most: int) -> list[Notice]:
    """Each distinct status and note, with where it applies: the gravest first, and `most` of each status."""
    found: dict[Status, dict[str, list[ResultLine]]] = {}
    for line in output.lines if any(form.note or form.status != "ok" for form in output.forms) else ():
        for status, note in dict.fromkeys((row.status, row.note) for row in line.rows.values()):
            if note or status != "ok":
                found.setdefault(status, {}).setdefault(note, []).append(line)
    result = []
    for status in sorted(found, key=GRAVITY.index, reverse=True):
        notes = list(found[status].items())
        for note, lines in notes[:most]:
            result.append(Notice(status, f"{where(output, lines)}{note}".rstrip(": ")))
        if len(notes) > most:
            result.append(Notice(status, f"{len(notes) - most:,} more such notes are in summary.csv."))
    return result


def where(output: Output, lines: Sequence[ResultLine]) -> str:
    """The opening of a note, such as "For mu at data.n = 3: ", that says which lines it is about."""
    if len(lines) == len(output.lines):
        return f"At all {len(output.tasks):,} points: " if output.swept else ""
    subjects = listed(list(dict.fromkeys(line.of for line in lines if line.of)))
    places = [place for place in dict.fromkeys(spelled(line.settings) for line in lines) if place]
    if len(places) == 1 and list(lines[0].settings) == ["under"]:
        return f"For {subjects} under {lines[0].under}: " if subjects else f"Under {lines[0].under}: "
    if len(places) > 1:
        places = [f"{len(places):,} settings ({'; '.join(places[:3])}{'; …' * (len(places) > 3)})"]
    place = " at ".join(filter(None, (subjects, *places)))
    return f"{'For' if subjects else 'At'} {place}: " if place else ""


def failures(output: Output) -> list[tuple[str, str, str]]:
    """The point, status and note of each sweep point that has no answer."""
    if not output.has_status("failed", "not_converged"):
        return []
    by_task = {
        id(line.task): (spelled(line.task.point), row.status, row.note)
        for line in output.lines
        for row in line.rows.values()
        if line.task.point and row.status in ("failed", "not_converged")
    }
    return list(by_task.values())


def concerns(output: Output) -> list[str]:
    """What a reader should know of results whose status is sound."""
    return list(filter(None, (output.wording.concern(output), misleading(output), prior_matters(output))))


def prior_matters(output: Output) -> str:
    if not output.has("prior_sensitivity"):
        return ""
    lines = [line for line in output.lines if (line.value("prior_sensitivity") or 0) >= SENSITIVE]
    return f"{where(output, lines)}Another prior would change the posterior." if lines else ""


def misleading(output: Output) -> str:
    """Where the asymptotic answer would have misled, or nothing."""
    alpha = output.option("alpha") if output.option("threshold") is None else None
    compared = output.lines if output.has("p_asymptotic", "lower_asymptotic", "upper_asymptotic") else ()
    found = [(line, text) for line in compared if (text := _wrong_p(line, alpha) or _wrong_ends(line))]
    if not found:
        return ""
    line, text = found[0]
    place = f" at {spelled(line.settings)}" if line.settings else ""
    others = f" It also misleads in {len(found) - 1:,} more of the results." if len(found) > 1 else ""
    return f"The asymptotic approximation would have misled{place}: it gives {text}.{others}"


def _wrong_p(line: ResultLine, alpha: float | None) -> str:
    p, approximate = line.value("p"), line.value("p_asymptotic")
    if p is None or approximate is None or abs(p - approximate) <= NOISE * line.mc_error("p"):
        return ""
    # Toys that ran out give only an upper bound.
    if line.rows["p"].status == "imprecise" and approximate < p and line.mc_error("p") > p / 2:
        return ""
    flips = alpha is not None and (p <= alpha) != (approximate <= alpha)
    if not flips and max(p, approximate) <= P_RATIO * min(p, approximate):
        return ""
    verdict = ", and the opposite decision" if flips else ""
    return f"p = {number(line, 'p_asymptotic')} instead of {number(line, 'p')}{verdict}"


def _wrong_ends(line: ResultLine) -> str:
    ends = {end: value for end in ("lower", "upper") if (value := line.value(end)) is not None}
    finite = [value for value in ends.values() if math.isfinite(value)]
    width = abs(finite[0] - sum(finite[1:])) if finite else 0.0
    wrong = [
        f"{number(line, f'{end}_asymptotic')} instead of {number(line, end)} for the {end} end"
        for end, value in ends.items()
        if (approximate := line.value(f"{end}_asymptotic")) is not None
        and abs(approximate - value) > max(SHARE_OF_WIDTH * width, NOISE * line.mc_error(end))
    ]
    beside = [name for end in ends if (name := f"{end}_asymptotic") in line.rows]
    if beside and all(line.value(name) is None for name in beside):
        return f"no interval for {line.of}"
    return f"{' and '.join(wrong)} of {line.of}" if wrong else ""
