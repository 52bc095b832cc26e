"""What the command's two fork servers load, and when."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import IO

from inference.cache import cache_root
from inference.outputs.registry import specs
from inference.pipeline import job
from inference.pipeline.forkserver import ForkServer
from inference.pipeline.plan import Plan

# Planning needs these too, so they are imported before the servers fork.
SHARED = ("inference.outputs.validation", "inference.pipeline.worker")
FOR_WORKERS = (
    "inference.outputs.compute",
    "inference.fit.global_fit",
    "inference.pipeline.supervisor",
    "inference.pipeline.activity",
)
FOR_PUBLISHING = ("inference.pipeline.publish",)
FOR_THE_REPORT = ("inference.report.warm_up",)
# Until then every core is busy starting the first jobs.
REPORT_DELAY_SECONDS = 0.5


class Servers:
    """One for workers and one for publishing, since those load no matplotlib and this no JAX."""

    def __init__(self, unused: Sequence[IO[bytes]]) -> None:
        # Before JAX loads. Jobs for a GPU start afresh.
        os.environ.update(JAX_PLATFORMS="cpu", INFERENCE_CACHE=str(cache_root()))
        specs()
        for name in SHARED:
            import_module(name)
        self.workers, self.reports = (ForkServer(job.main, unused) for _ in range(2))

    def warm_up(self) -> None:
        self.workers.load(FOR_WORKERS)

    def ready_for(self, plan: Plan) -> dict[str, str]:
        """Gives what the jobs' environment must hold."""
        kinds = {plan.tasks[number].kind for each in plan.jobs.values() for number in each.tasks}
        # What the model needed in validation, such as the solver of `ode`, it needs in the workers too.
        for_model = [name for name in list(sys.modules) if name.startswith("inference.model.")]
        self.workers.load([*for_model, *(f"inference.outputs.{kind}.run" for kind in sorted(kinds))])
        self.reports.load(
            FOR_PUBLISHING + FOR_THE_REPORT * plan.report, REPORT_DELAY_SECONDS * bool(plan.jobs)
        )
        return {job.WORKER_SERVER: self.workers.address, job.REPORT_SERVER: self.reports.address}

    def stop(self) -> None:
        for server in (self.workers, self.reports):
            server.stop()
        for server in (self.workers, self.reports):
            server.process.join()
