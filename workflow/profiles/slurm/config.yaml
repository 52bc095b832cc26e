# `inference run` has the options --account, --partition and --jobs.
executor: slurm
jobs: 200
# Each retry has twice the memory and three times the time, and resumes from the checkpoints.
retries: 2
# Shards can do the work of a job that fails.
keep-going: true
scheduler: greedy
latency-wait: 60
slurm-init-seconds-before-status-checks: 10
