"""Snakemake's SLURM executor, amended where it would wait for ever."""

import shlex
import subprocess
import time
from collections.abc import AsyncIterator, Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import snakemake_executor_plugin_slurm as plugin
from snakemake_executor_plugin_slurm.job_status_query import query_job_status, query_job_status_squeue
from snakemake_executor_plugin_slurm.submit_string import get_submit_command
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

ANSWER_SECONDS = 60


class Executor(plugin.Executor):  # type: ignore[misc]
    # For each study in the workflow: whether a job, known by its output, has nothing left to do.
    spare_tests: ClassVar[list[Callable[[str], bool]]] = []

    @classmethod
    def serve(cls, is_spare: Callable[[str], bool]) -> None:
        """Takes the plugin's place in this process."""
        cls.spare_tests.append(is_spare)
        registered: Any = ExecutorPluginRegistry().get_plugin("slurm")
        registered.executor = cls
        plugin.get_submit_command = _submit_command

    def get_status_command(self) -> str:
        """`sacct` is installed everywhere, but answers only where there is an accounting database."""
        wanted: str = super().get_status_command()
        return wanted if wanted != "sacct" or _has_accounting() else "squeue"

    def report_job_success(self, job: Any) -> None:
        job.aux["ended"] = True
        super().report_job_success(job)

    def report_job_error(self, job: Any, msg: str | None = None, **details: Any) -> None:
        job.aux = {**(job.aux or {}), "ended": True}
        super().report_job_error(job, msg, **details)

    async def check_active_jobs(self, active_jobs: Sequence[Any]) -> AsyncIterator[Any]:
        """Yields the jobs that are still to be waited for."""
        # When SLURM does not answer, the plugin yields no job, and would never look at them again.
        async for _ in super().check_active_jobs(active_jobs):
            pass
        waiting, states = [job for job in active_jobs if "ended" not in job.aux], None
        # A plain `squeue` does not list the jobs of other clusters.
        if waiting and not self._submitted_job_clusters:
            states, _ = await query_job_status(query_job_status_squeue(self.run_uuid), self.logger)
        # The members of an array are listed as `12_3`, or together as `12_[4-9]`.
        listed = {number.partition("_")[0] for number in states or ()}
        for job in waiting:
            if states is not None and job.external_jobid.partition("_")[0] not in listed:
                self._judge_by_output(job)
            elif states and states.get(job.external_jobid) == "PENDING":
                self._cancel_if_spare(job)
            if "ended" not in job.aux:
                yield job

    def _judge_by_output(self, job: Any) -> None:
        """SLURM forgets a job `MinJobAge` after its end, which may be before anyone has asked."""
        forgotten = job.aux.setdefault("forgotten", time.monotonic())
        if all(Path(output).exists() for output in job.job.output):
            self.report_job_success(job)
        elif time.monotonic() > forgotten + self.workflow.execution_settings.latency_wait:
            reason = f"SLURM job {job.external_jobid} ended unfinished, and SLURM no longer says why. "
            self.report_job_error(job, reason, aux_logs=[str(job.aux["slurm_logfile"])])

    def _cancel_if_spare(self, job: Any) -> None:
        """A job with nothing left to do must not hold up the results until its turn comes."""
        is_spare = any(test(str(output)) for test in self.spare_tests for output in job.job.output)
        if is_spare and _ask("scancel", job.external_jobid) is not None:
            self.report_job_success(job)


def _submit_command(job: Any, params: dict[str, Any], **options: Any) -> str:
    """A job that asks for more time than its partition allows is refused, or left in the queue."""
    command: str = get_submit_command(job, params, **options)
    limit = _time_limit(params["partition"])
    return f"{command} --time={limit}" if limit and job.resources.get("runtime", 0) > limit else command


@cache
def _time_limit(partition_option: str) -> int | None:
    """In minutes. SLURM writes it as [[days-]hours:]minutes:seconds, or as a word if there is none."""
    said = _ask("sinfo", "--noheader", "--format=%l", *shlex.split(partition_option))
    limits = []
    for text in said.split() if said and partition_option else ():
        if text[0].isdigit():
            minutes_first = reversed(text.replace("-", ":").split(":")[:-1])
            limits.append(sum(int(n) * unit for n, unit in zip(minutes_first, (1, 60, 1440), strict=False)))
    return min(limits, default=None)


@cache
def _has_accounting() -> bool:
    return _ask("sacct", "--noheader", "--allocations", "--starttime=now") is not None


def _ask(*command: str) -> str | None:
    try:
        return subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL, timeout=ANSWER_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
