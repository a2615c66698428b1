# The jobs that fill results/cells/. Only replicates that the store lacks get a job.

from altruism.pipeline.batches import read_partitions
from altruism.pipeline.rule_functions import write_log

lazy from altruism.execution.thread_pool import simulate_into_store


rule simulate:
    """Simulate one cell file. A stored file matches no rule, so Snakemake never deletes it."""
    output:
        cell="results/cells/{cell}.parquet",
    log:
        "results/logs/simulate/{cell}.log",
    wildcard_constraints:
        cell=pipeline.plan.missing_cell_pattern,
    localrule: True
    threads: pipeline.get_cell_threads
    run:
        with write_log(Path(log[0])) as lines:
            partitions = [pipeline.get_partition(wildcards)]
            simulate_into_store(pipeline.plan.index.root, partitions, threads, lines.append)


rule simulate_batch:
    """Simulate many cell files. They are side effects, so a killed job keeps the finished ones."""
    input:
        manifest=".snakemake/altruism/{batch}.json",
    output:
        marker=temp(touch(".snakemake/altruism/{batch}.{part}.done")),
    log:
        "results/logs/simulate_batch/{batch}.{part}.log",
    threads: lambda wildcards: pipeline.get_job_size(wildcards).threads
    resources:
        **pipeline.get_batch_resources(),
    run:
        with write_log(Path(log[0])) as lines:
            partitions = read_partitions(Path(input.manifest), int(wildcards.part))
            simulate_into_store(pipeline.plan.index.root, partitions, threads, lines.append)
