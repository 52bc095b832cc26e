"""The ranking of the impacts beside the pulls, and the pulls of all parameters by name."""

import re

import numpy as np

from inference.outputs.estimate.figures.forests import PULLS, SIGMAS, forest
from inference.records import NEUTRAL, Figure, Layer, Panel, Table, label_slot

RANKED, PULLS_IN_A_FIGURE, MOST_PULLS = 20, 60, 240
STEPS = {"up": "+1 sd", "down": "\N{MINUS SIGN}1 sd"}
RANKING = (
    "The parameters with the largest impacts. Bars: the shift when one is held an error above or below its "
    "estimate. Markers: the same for its constraint's width. With them, its pull and error in such widths."
)


def impact_figures(table: Table, label: str) -> list[Figure]:
    """The table's rows are in order of impact."""
    columns = {name: np.asarray(column) for name, column in table.items()}
    columns["parameter"] = np.array([label_slot(name) for name in table["parameter"]])
    top = {name: column[:RANKED][::-1] for name, column in columns.items()}
    layers = [Layer("vline", [0.0], colour=NEUTRAL)]
    for colour, (side, step) in enumerate(STEPS.items()):
        layers += [
            Layer("hbars", top[f"impact_{side}"], top["parameter"], label=f"post-fit {step}", colour=colour),
            Layer(
                "points",
                top[f"prefit_impact_{side}"],
                top["parameter"],
                label=f"pre-fit {step}",
                colour=colour,
            ),
        ]
    ranking = Figure("ranking", RANKING, [Panel(layers, f"shift of {label}"), pull_panel(top)], 2)
    names = [str(name) for name in table["parameter"][:MOST_PULLS]]
    by_name = sorted(range(len(names)), key=lambda i: re.sub(r"\d+", lambda n: n[0].zfill(12), names[i]))
    rest = f" The {MOST_PULLS} with the largest impacts are shown." * (len(columns["pull"]) > MOST_PULLS)
    figures = [ranking]
    for page in np.array_split(by_name, -(-len(names) // PULLS_IN_A_FIGURE)) if len(names) > RANKED else ():
        panel = pull_panel({name: column[page[::-1]] for name, column in columns.items()})
        figures.append(Figure(f"pulls-{len(figures)}", PULLS + rest, [panel]))
    return figures


def pull_panel(columns: dict[str, np.ndarray]) -> Panel:
    names, pulls = columns["parameter"][::-1].tolist(), columns["pull"][::-1]
    return forest(names, pulls, columns["constraint"][::-1], "pull", SIGMAS)
