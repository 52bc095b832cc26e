"""The power against the truth, or against the value solved for."""

from collections.abc import Sequence
from dataclasses import replace

from inference.arrays import Floats
from inference.model.model import Model
from inference.outputs.truth_panels import numbers, rule, truth_name, truth_panel, varied
from inference.records import Figure, Layer, Panel, Row, in_grid


def power_figures(rows: Sequence[Row], model: Model, alpha: float | None) -> list[Figure]:
    nominal = [rule([alpha], f"alpha = {alpha:.3g}")] if alpha else []
    if not (axes := varied(rows)):
        rates = [row for row in rows if row.quantity in ("power", "size")]
        bars = Layer("bars", ["power", "true size"][: len(rates)], *numbers(rates), colour=0)
        panel = Panel([bars, *nominal], "", "probability of rejecting")
        return [Figure("power", "How often the test rejects at the truth, and under its null.", [panel])]
    power, size = (truth_panel(rows, quantity, model, *nominal) for quantity in ("power", "size"))
    if power and size and len(axes) == 1:
        first, *others = power.layers
        true_size = replace(size.layers[0], mark="dashed", label="true size", colour=1)
        power = replace(power, layers=[replace(first, label="power"), *others, true_size])
    caption = "How often the test rejects, and the significance that half of the experiments reach."
    return in_grid("power", caption, list(filter(None, [power, truth_panel(rows, "median_z", model)])))


def solve_figures(curves: Sequence[Floats], target: float, label: str, rows: Sequence[Row]) -> list[Figure]:
    """Each curve is shaped (3, values): the values tried, the power, and its error."""
    layers, differing = [], varied(rows)
    for colour, ((x, power, errors), row) in enumerate(zip(curves, rows, strict=False)):
        own = truth_name({name: row.truth[name] for name in differing})
        layers.append(Layer("line", x, power, label=own, colour=colour))
        layers.append(Layer("points", x, power, power - errors, power + errors, colour=colour))
        layers.append(
            Layer(
                "vline", [] if row.value is None else [row.value], label="required" * (not own), colour=colour
            )
        )
    panel = Panel([*layers, rule([target], f"target, {target:g}")], label, "power")
    shared = truth_name({name: value for name, value in rows[0].truth.items() if name not in differing})
    caption = "The power at each value tried" + f", where {shared}" * bool(shared)
    caption += ". The upright line is the answer, and any bars are one Monte Carlo error."
    return [Figure("required", caption, [panel])]
