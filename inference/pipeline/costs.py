"""Rough costs of tasks. They decide packing and what is asked of a cluster, never a number."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inference.study.study import Study

FIT_SECONDS = 0.01
SIMULATION_SECONDS = {"test": 2.0, "goodness_of_fit": 2.0, "interval": 3.0, "simulate": 0.1}
OTHER_SECONDS = 10.0
STUDIES_OF_TOYS = ("power", "roc", "coverage", "recovery", "calibration")
# The sampler's defaults, and a typical length of its warm-up.
CHAINS, ESS, FEWEST_DRAWS, WARMUP, CALIBRATION_TOYS = 32, 4000, 140, 150, 200
# One gradient for all chains: a fixed part, and a part for each chain and row. Timed on logistic regressions.
GRADIENT_SECONDS, ROW_SECONDS = 5e-5, 2e-9
# A draw of a parameter is held as 8 bytes in about this many arrays, diagnostics included.
COPIES_OF_DRAWS = 10


@dataclass(frozen=True, slots=True)
class Cost:
    seconds: float
    memory_mb: int
    # Whether it may work in blocks, which shards can share.
    may_simulate: bool
    # Whether its options promise toys, so that a shard need not wait to see the first of them.
    will_simulate: bool
    # The part of the seconds that goes to a sampler, whose run no shard can share.
    sampler_seconds: float = 0.0

    def uses_gpu(self, device: str) -> bool:
        return device == "gpu" and self.may_simulate


def estimate_cost(study: "Study", output: str) -> Cost:
    options = vars(study.outputs[output])
    kind, via, method = options["kind"], options.get("via"), options.get("method")
    rows = max([1, *(a.size for a in study.data.values.values()), *filter(None, study.data.planned.values())])
    parameters = sum(one.size or (30 if one.index else 1) for one in study.parameters.values())
    toy_seconds = 5e-6 + 3e-8 * rows * parameters
    memory_mb = 1500 + math.ceil(2e-4 * rows * min(parameters, 100))
    only_fits = (
        kind in ("fisher", "adjust")
        or (kind == "estimate" and options["errors"] != "bootstrap")
        or via == "asymptotic"
        or method in ("profile", "wald")
    )
    if only_fits:
        return Cost(
            (FIT_SECONDS + 10 * toy_seconds) * (1 if kind == "estimate" else 5), memory_mb, False, False
        )
    sampler_seconds = 0.0
    if kind in ("posterior", "compare") or options.get("source") == "posterior":
        sampler_seconds, draws_mb = _sampler_cost(options, rows, parameters)
        sampler_seconds *= len(options.get("hypotheses", [None]))
        memory_mb += draws_mb
    toys = options.get("toys") or options.get("max_toys") or 0
    seconds = SIMULATION_SECONDS.get(kind, OTHER_SECONDS) + sampler_seconds
    if kind == "calibration":
        # Each toy has a posterior of its own, from about a tenth as many steps.
        seconds += (toys or CALIBRATION_TOYS) * _sampler_cost({}, rows, parameters)[0] / 10
    seconds += toys * toy_seconds * (1 if kind in ("test", "goodness_of_fit", "simulate") else 10)
    is_sized = bool(toys or options.get("precision")) and kind not in ("simulate", "compare")
    promised = (is_sized or kind in STUDIES_OF_TOYS) and via != "exact"
    return Cost(seconds, memory_mb, True, promised or via in ("toys", "importance"), sampler_seconds)


def _sampler_cost(options: Mapping[str, Any], rows: int, parameters: int) -> tuple[float, int]:
    """The seconds of Hamiltonian Monte Carlo, and the megabytes of its draws. Other routes take less."""
    chains = options.get("chains") or CHAINS
    draws = options.get("draws") or max(FEWEST_DRAWS, 2 * options.get("ess", ESS) / chains)
    # A trajectory's steps grow as the fourth root of the dimension.
    gradients = (draws + (options.get("warmup") or WARMUP)) * 4 * parameters**0.25
    seconds = gradients * (GRADIENT_SECONDS + ROW_SECONDS * chains * (rows + 4 * parameters))
    return seconds, math.ceil(8e-6 * COPIES_OF_DRAWS * chains * draws * (parameters + 1))
