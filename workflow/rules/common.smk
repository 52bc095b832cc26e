from inference.pipeline.profiles import queue_resources
from inference.pipeline.snakefile import Workload

WORKLOAD = Workload(config, workflow)
PLAN = WORKLOAD.plan

# Results are stored by content, outside the graph, and a job's output only marks that it has ended.
DONE = WORKLOAD.path("{job}.done")
LOG = WORKLOAD.path("{job}.log")
COMPUTED = expand(DONE, job=PLAN.jobs)
# A copy of summary.csv for other workflows to depend on. Snakemake deletes an output before
# remaking it, and the last good results have to outlast a run that fails.
SUMMARY = str(WORKLOAD.work / "summary.csv")


def job_command(wildcards):
    return WORKLOAD.command()


def memory_mb(wildcards, attempt):
    return WORKLOAD.memory_mb(wildcards.job, attempt)


def minutes(wildcards, attempt):
    return WORKLOAD.minutes(wildcards.job, attempt)


def gpus(wildcards):
    return 1 if PLAN.jobs[wildcards.job].gpu else None
