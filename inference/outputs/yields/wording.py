from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import flag, having, number


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having([line for line in lines if "observed" in line.rows] or lines, "postfit"):
        before, after = (
            f"{number(line, fit)} ± {number(line, f'{fit}_error')}" for fit in ("prefit", "postfit")
        )
        observed = f"; {number(line, 'observed')} are observed" if "observed" in line.rows else ""
        yield f"{line.of} is {before} before the fit, and {after} after it{flag(line, 'postfit')}{observed}."


WORDING = Wording(sentences, ("postfit",), line_each=True)
