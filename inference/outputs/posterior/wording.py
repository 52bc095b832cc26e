from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import flag, named, number, unit_of


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line in lines:
        name, unit = named(output, line.of), unit_of(output, line)
        span = f"90% of it lies between {number(line, 'q05')} and {number(line, 'q95')}"
        if line.value("mean") is not None and line.value("sd") is not None:
            centre = f"mean {number(line, 'mean')} and standard deviation {number(line, 'sd')}{unit}"
            yield f"The posterior of {name} has {centre}{flag(line, 'mean')}; {span}."
        elif line.value("median") is not None:
            centre = f"median {number(line, 'median')}{unit}"
            yield f"The posterior of {name} has {centre}{flag(line, 'median')}; {span}."


WORDING = Wording(sentences, ("mean",), line_each=True)
