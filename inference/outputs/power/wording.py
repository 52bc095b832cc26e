from collections.abc import Iterator

from inference.outputs.power.spec import DESIGNS
from inference.report import rounding
from inference.report.outputs import Lines, Output, Wording, listed
from inference.report.phrases import at_truth, flag, having, named, number, share


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    solve = output.option("solve")
    for line, _ in having(lines, "required"):
        aim = f"A power of {rounding.level(solve['power'])}" if solve else "The wanted power"
        section, _, name = solve["for"].partition(".") if solve else ("", "", "")
        needed = f"{named(output, name)} = " if name else "a value of "
        value = f"{number(line, 'required')} {output.unit(name)}".rstrip()
        if section in DESIGNS:
            needed, value = "", f"{number(line, 'required')} {section} of {name}"
        yield f"{aim} needs {needed}{value}{at_truth(line)}{flag(line, 'required')}."
    points = sorted(having(lines, "power"), key=lambda pair: pair[1])
    among = [line for line, _ in points]
    texts = [f"{share(line, 'power')}{at_truth(line, among)}" for line in among]
    if len(points) > 2:
        yield f"The chance that the test rejects runs from {texts[0]} to {texts[-1]}."
        if 0 < (weak := sum(power < 0.8 for _, power in points)) < len(points):
            yield f"Of the truths tried, the first to reach 80% gives {texts[weak]}."
    elif points:
        yield f"The chance that the test rejects is {listed(texts)}."
    if sizes := having(lines, "size"):
        line, _ = max(sizes, key=lambda pair: pair[1])
        rate = f"{'about' if line.mc_error('size') else 'up to'} {share(line, 'size')}"
        yield f"When the null hypothesis is true, it rejects in {rate} of experiments."


WORDING = Wording(sentences, ("required", "power"))
