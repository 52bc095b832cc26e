rule adjust:
    input:
        COMPUTED,
    output:
        touch(WORKLOAD.path("adjust.done")),
    log:
        WORKLOAD.path("adjust.log"),
    params:
        command=job_command,
    localrule: True
    conda:
        "../envs/inference.yaml"
    shell:
        "{params.command:q} adjust > {log} 2>&1"


if not WORKLOAD.settled:

    rule report:
        input:
            COMPUTED,
            [WORKLOAD.path("adjust.done")] if PLAN.adjustments else [],
        output:
            SUMMARY,
        log:
            WORKLOAD.path("report.log"),
        params:
            command=job_command,
        localrule: True
        conda:
            "../envs/inference.yaml"
        shell:
            "{params.command:q} report > {log} 2>&1"
