"""A study to a plan of tasks, the jobs that compute them, and the results folder that they fill."""


class RunStopped(Exception):
    """The run of a valid study did not reach its end. What it finished is kept for the next run."""
