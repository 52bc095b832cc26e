"""The tables of results in LaTeX and Markdown."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence

from inference.report import attention
from inference.report.outputs import Output, printable
from inference.report.rounding import EXPONENT
from inference.report.style import mathematics_in
from inference.report.tables import MC_NOTE, Column, ShownTable, tabulate

# A float cannot break across pages, so a long table is several.
ROWS_IN_A_FLOAT = 40
# No paper has a longer table, and rounding every row of a large sweep would take longer than its fits.
MOST_ROWS, MOST_NOTES = 10_000, 5
# Mathematics with one of these stays text, since a table or a page would act on it.
ACTIVE = frozenset("%&#<>|`[]")
TEX_SPECIALS = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    '"': "''",
    # A row that began with either would be taken for an option of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "\N{MINUS SIGN}": "$-$",
    "\ufffd": "?",
    "≤": r"$\le$",
    "≥": r"$\ge$",
}
# LaTeX has no command for the Greek letters that look like Latin ones.
TEX_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (?!OMICRON)(\w+)"
    r"|CAPITAL LETTER (GAMMA|DELTA|THETA|LAMDA|XI|PI|SIGMA|PHI|PSI|OMEGA))"
)


def latex(title: str, outputs: Sequence[Output]) -> str:
    lines = [
        f"% {printable(title)}",
        r"% For \input, with \usepackage{booktabs}. Names in other scripts need LuaLaTeX.",
    ]
    for output in outputs:
        for number, table in enumerate(tables := tabulate(output, MOST_ROWS), 1):
            remarks = [*_remarks(table), *(_notes(output) if number == len(tables) else ())]
            caption = " ".join([f"{output.name} ({output.how}).", *remarks])
            head, *body = (" & ".join(row) + r" \\" for row in _cells(table, tex_text, _tex_number))
            alignment = "".join("r" if column.numeric else "l" for column in table.columns)
            for first in range(0, len(body), ROWS_IN_A_FLOAT):
                text = tex_text(f"{output.name}, continued." if first else caption)
                lines += ["", r"\begin{table}[htbp]", r"\centering\small", rf"\caption{{{text}}}"]
                lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", head, r"\midrule"]
                lines += [
                    *body[first : first + ROWS_IN_A_FLOAT],
                    r"\bottomrule",
                    r"\end{tabular}",
                    r"\end{table}",
                ]
                # LaTeX holds only so many floats that wait for a page.
                lines += [r"\clearpage"] * bool(first)
    return "\n".join(lines) + "\n"


def markdown(title: str, outputs: Sequence[Output]) -> str:
    blocks = [f"# {markdown_text(title)}"]
    for output in outputs:
        blocks.append(f"## {markdown_text(f'{output.name} ({output.how})')}")
        for table in tabulate(output, MOST_ROWS):
            head, *body = _cells(table, markdown_text, str)
            rule = ["--:" if column.numeric else ":--" for column in table.columns]
            blocks.append("\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body)))
            blocks += _remarks(table)
        blocks += map(markdown_text, _notes(output))
    return "\n\n".join(blocks) + "\n"


def _remarks(table: ShownTable) -> list[str]:
    return [text for text in (MC_NOTE * table.has_mc_errors, table.remark) if text]


def _notes(output: Output) -> Iterator[str]:
    for notice in attention.notices(output, MOST_NOTES):
        label = "note" if notice.status == "ok" else notice.status.replace("_", " ")
        yield f"{label.capitalize()}: {notice.text}"


def _cells(
    table: ShownTable, text: Callable[[str], str], number: Callable[[str], str]
) -> list[tuple[str, ...]]:
    def label(cell: str) -> str:
        parts = mathematics_in(printable(cell))
        return "".join(
            p if is_set and p.isascii() and ACTIVE.isdisjoint(p) else text(p) for p, is_set in parts
        )

    def cells(column: Column) -> list[str]:
        write = number if column.numeric else label if column.labels else text
        return [text(column.heading), *map(write, column.cells)]

    return list(zip(*map(cells, table.columns), strict=True))


def tex_text(text: str) -> str:
    return "".join(map(_tex_character, printable(text)))


def _tex_character(character: str) -> str:
    if greek := TEX_GREEK.fullmatch(unicodedata.name(character, "")):
        name = greek[1].lower() if greek[1] else greek[2].title()
        return f"$\\{name.replace('amda', 'ambda')}$"
    return TEX_SPECIALS.get(character, character)


def _tex_number(cell: str) -> str:
    if not re.match(r"-?(\d|inf)", cell):
        return cell.replace("\N{EM DASH}", "---")
    cell = EXPONENT.sub(r"\\times10^{\1}", cell)
    return "$" + cell.replace("inf", r"\infty").replace(" (±", r"\;(\pm ") + "$"


def markdown_text(text: str) -> str:
    # An underscore within a word is not emphasis.
    return re.sub(r"[\\`*\[\]<>|#&~$!]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", printable(text))
