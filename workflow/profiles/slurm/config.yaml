# Copy this folder to name your account and partition, and pass the copy to --profile.
executor: slurm
jobs: 200
# Each retry has twice the memory and three times the time, and resumes from the checkpoints.
retries: 2
scheduler: greedy
latency-wait: 60
# sacct needs an accounting database, which not every cluster has.
slurm-status-command: squeue
slurm-init-seconds-before-status-checks: 10
# default-resources:
#   slurm_account: my-account
#   slurm_partition: my-partition
