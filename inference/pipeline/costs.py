"""Rough costs of tasks. They decide packing, the device and what is asked of a cluster."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from inference.study.study import Study

FIT_SECONDS = 0.01
# The sampler's defaults, and a typical length of its warm-up.
CHAINS, ESS, FEWEST_DRAWS, WARMUP = 32, 4000, 140, 150
# One gradient for all chains: a fixed part, and a part for each chain and row. Timed on logistic regressions.
GRADIENT_SECONDS, ROW_SECONDS = 5e-5, 2e-9
# A draw of a parameter is held as 8 bytes in about this many arrays, diagnostics included.
COPIES_OF_DRAWS = 10
# A shorter task does not win back the seconds of starting CUDA and compiling for it.
GPU_SECONDS = 10.0


@dataclass(frozen=True, slots=True)
class Cost:
    # The Snakemake rule that runs the task.
    rule: str
    seconds: float
    memory_mb: int
    # Whether it may work in blocks, which shards can share.
    may_simulate: bool
    # Whether its options promise toys, so that a shard need not wait to see the first of them.
    will_simulate: bool
    # The part of the seconds that goes to a sampler, whose run no shard can share.
    sampler_seconds: float = 0.0

    def uses_gpu(self, device: str) -> bool:
        return self.may_simulate and (device == "gpu" or (device == "both" and self.seconds > GPU_SECONDS))


def estimate_cost(study: "Study", output: str) -> Cost:
    spec = study.outputs[output]
    options, work, via = vars(spec), spec.work(), getattr(spec, "via", None)
    rows = max([1, *(a.size for a in study.data.values.values()), *filter(None, study.data.planned.values())])
    parameters = sum(one.size or (30 if one.index else 1) for one in study.parameters.values())
    toy_seconds = 5e-6 + 3e-8 * rows * parameters
    memory_mb = 1500 + math.ceil(2e-4 * rows * min(parameters, 100))
    if fits := 5 if via == "asymptotic" else work.only_fits:
        return Cost(spec.rule, (FIT_SECONDS + 10 * toy_seconds) * fits, memory_mb, False, False)
    one_run, draws_mb = _sampler_cost(options, rows, parameters)
    sampler_seconds = work.sampler_runs * one_run
    memory_mb += draws_mb if work.sampler_runs else 0
    toys = options.get("toys") or options.get("max_toys") or 0
    seconds = work.seconds + sampler_seconds + toys * toy_seconds * work.fits_per_toy
    # A toy's posterior takes about a tenth as many steps.
    seconds += work.toy_posteriors * one_run / 10
    is_sure = bool(toys or options.get("precision")) if work.will_simulate is None else work.will_simulate
    will_simulate = (is_sure and via != "exact") or via in ("toys", "importance")
    return Cost(spec.rule, seconds, memory_mb, True, will_simulate, sampler_seconds)


def _sampler_cost(options: Mapping[str, Any], rows: int, parameters: int) -> tuple[float, int]:
    """The seconds of Hamiltonian Monte Carlo, and the megabytes of its draws. Other routes take less."""
    chains = options.get("chains") or CHAINS
    draws = options.get("draws") or max(FEWEST_DRAWS, 2 * options.get("ess", ESS) / chains)
    # A trajectory's steps grow as the fourth root of the dimension.
    gradients = (draws + (options.get("warmup") or WARMUP)) * 4 * parameters**0.25
    seconds = gradients * (GRADIENT_SECONDS + ROW_SECONDS * chains * (rows + 4 * parameters))
    return seconds, math.ceil(8e-6 * COPIES_OF_DRAWS * chains * draws * (parameters + 1))
