from collections.abc import Iterator

from inference.report import rounding
from inference.report.outputs import Lines, Output, Wording
from inference.report.phrases import equalities, flag, number

MOST_SPELLED = 4


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    if len(lines) > MOST_SPELLED:
        yield f"The table has {len(lines):,} predictions of {lines[0].of}."
        return
    for line in lines:
        level, where = rounding.level(line.level or 0), f" at {equalities(line.at)}" if line.at else ""
        if line.value("mean") is not None:
            ends = f"{level}: {number(line, 'lower')} to {number(line, 'upper')}"
            yield f"The mean of {line.of}{where} is {number(line, 'mean')} ({ends}){flag(line, 'lower')}."
        if line.value("prediction_lower") is not None:
            ends = f"{number(line, 'prediction_lower')} to {number(line, 'prediction_upper')}"
            yield f"The {level} interval for a new value{where} is {ends}{flag(line, 'prediction_lower')}."


WORDING = Wording(sentences, ("upper",))
