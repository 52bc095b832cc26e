# snakemake --cores 2 [--config study=PATH]
include: "workflow/Snakefile"


workflow.default_target = "all"
