# snakemake --profile profiles/cluster-generic
# Written for PBS Pro. For another scheduler, change the three commands. See docs/cluster.md.
executor: cluster-generic
jobs: 40
local-cores: 2 # tables and figures made at once, on the node where you start Snakemake
latency-wait: 60
retries: 1 # with twice the memory and time; finished cells are kept

set-threads:
  simulate: 8 # the most cores for a job; it also applies to simulate_batch

# The command gets the job's script as its last argument. `runtime` is in minutes.
cluster-generic-submit-cmd: >-
  qsub -V -l select=1:ncpus={threads}:mem={resources.mem_mb}mb -l walltime=$(({resources.runtime} * 60))
cluster-generic-cancel-cmd: qdel

# The command gets the job's id, and prints running, success or failed. Without it, Snakemake never
# notices a job that the scheduler killed. A server without job history forgets a finished job;
# Snakemake then checks the job's output. A server that does not answer is asked again.
cluster-generic-status-cmd: |-
  sh -c '
  command -v qstat >/dev/null || { echo "qstat was not found" >&2; exit 1; }
  case $(qstat -x -f "$1" 2>&1 || qstat -f "$1" 2>&1) in
    *"job_state = F"*"Exit_status = 0"*) echo success ;;
    *"job_state = F"*) echo failed ;;
    *"Unknown Job"*) echo success ;;
    *) echo running ;;
  esac' status
