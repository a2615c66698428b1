# Snakemake applies this to every run, over any --profile. So keep cores and resources out of it.
force-use-threads: true # A job in a thread costs milliseconds, and one in a process seconds.
scheduler: greedy
max-jobs-per-timespan: 10000/1s
rerun-incomplete: true
rerun-triggers: [mtime, params, code, software-env] # not `input`: batch markers come and go
max-checksum-file-size: 0
logger: [altruism] # one progress bar; --verbose shows every job
quiet: [host]
