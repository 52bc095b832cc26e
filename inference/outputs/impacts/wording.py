from collections.abc import Iterator

from inference.report.outputs import Lines, Output, Wording, listed
from inference.report.phrases import flag, having, named, number, unit_of

# In widths of the constraint.
LARGE_PULL = 2


def sentences(output: Output, lines: Lines) -> Iterator[str]:
    for line, _ in having(lines, "error_statistical"):
        parts = f"{number(line, 'error_statistical')} (stat.) ± {number(line, 'error_systematic')} (syst.)"
        value = f"{number(line, 'estimate')} ± {parts}{unit_of(output, line)}{flag(line, 'error')}"
        yield f"{named(output, line.of)} = {value}."
    if ranked := [line.of for line, _ in having(lines, "impact_up")]:
        yield f"The largest impact is that of {', then '.join(ranked[:3])}."
    if pulled := [line.of for line, pull in having(lines, "pull") if abs(pull) > LARGE_PULL]:
        yield f"The data pull {listed(pulled)} by more than {LARGE_PULL} widths."


WORDING = Wording(sentences, ("error_statistical", "error_systematic"))
