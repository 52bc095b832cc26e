# A job is one single-threaded process, which computes a pack of the plan's tasks.


rule estimate:
    output:
        touch(DONE),
    log:
        LOG,
    wildcard_constraints:
        job=r"estimate-\d+",
    params:
        command=job_command,
    threads: 1
    priority: 1
    resources:
        mem_mb=memory_mb,
        runtime=minutes,
        gpu=gpus,
        **queue_resources(),
    conda:
        "../envs/inference.yaml"
    shell:
        "{params.command:q} {wildcards.job} > {log} 2>&1"


use rule estimate as interval with:
    wildcard_constraints:
        job=r"interval-\d+",
    priority: 3


use rule estimate as test with:
    wildcard_constraints:
        job=r"test-\d+",
    priority: 2


use rule estimate as power with:
    wildcard_constraints:
        job=r"power-\d+",
    priority: 4


# Spare cores can help a simulation but not a chain, so chains start first.
use rule estimate as mcmc with:
    wildcard_constraints:
        job=r"mcmc-\d+",
    priority: 5


use rule estimate as evidence with:
    wildcard_constraints:
        job=r"evidence-\d+",
    priority: 5


use rule estimate as simulation with:
    wildcard_constraints:
        job=r"simulation-\d+",
    priority: 4


# A shard takes over tasks that no job has begun, and shares the blocks of those under way.
use rule estimate as shard with:
    wildcard_constraints:
        job=r"shard-\d+",
    priority: 0
