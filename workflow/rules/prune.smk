# The only rules that delete a finished cell.

from altruism.pipeline.rule_functions import write_log
from altruism.store.prune import StoreUsage, delete_listed_files, list_unused_files


rule prune:
    """List the cell files that neither the config nor any table under results/ refers to."""
    log:
        "results/logs/prune.log",
    localrule: True
    params:
        unused=lambda wildcards: pipeline.results / "prune.csv",
        kept=lambda wildcards: pipeline.results / "prune_kept.csv",
    run:
        with write_log(Path(log[0])) as lines:
            usage = StoreUsage(pipeline.plan.index.root, pipeline.list_partitions())
            other_outputs = pipeline.study.list_other_outputs(pipeline.results)
            lines.append(list_unused_files(usage, other_outputs, params.unused, params.kept))
            print(*lines, flush=True)


rule prune_confirm:
    """Delete the files that `prune` listed, if they are still unused."""
    log:
        "results/logs/prune_confirm.log",
    localrule: True
    params:
        unused=lambda wildcards: pipeline.results / "prune.csv",
    run:
        with write_log(Path(log[0])) as lines:
            usage = StoreUsage(pipeline.plan.index.root, pipeline.list_partitions())
            lines.append(delete_listed_files(usage, params.unused))
            print(*lines, flush=True)
