"""A study to a plan of tasks, the jobs that compute them, and the results folder that they fill."""

import gc


class RunStopped(Exception):
    """The run of a valid study did not reach its end. What it finished is kept for the next run."""


def collect_garbage_seldom() -> None:
    """For a process of our own. Libraries and a sweep's points make many objects, and few cycles."""
    gc.set_threshold(10_000, 20, 100)
