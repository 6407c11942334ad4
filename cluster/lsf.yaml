# An mrbench site for LSF. Keys are dask-jobqueue's, with the few that docs/sites.md adds.
scheduler: lsf

# For each node. Its cores are shared among workers of about 8 threads, unless `processes` is set.
cores: 16
memory: 60GiB
# processes: 2

# queue: normal
# project: myproject
# walltime: "01:00:00"
# one_job: false                  # a job for each node from `submit`, if blaunch fails

# lsf_units: mb                   # of -M; default: LSF_UNIT_FOR_LIMITS in lsf.conf, or else kb
# use_stdin: true                 # `bsub < script`; false for `bsub script`
# job_extra_directives:
#   - -R "select[ib]"
# job_directives_skip:
#   - -x                          # if the queue has no exclusive jobs

# Commands to run before Python starts:
# job_script_prologue:
#   - module load python/3.12
# python: /shared/envs/mrbench/bin/python   # default: the Python that runs mrbench

# Another network than the fastest, and the login node's name for it if that differs:
# interface: ib0
# scheduler_options:
#   interface: ib1

# local_directory: $TMPDIR        # scratch on a node's own disk; variables expand on the node
# cache: /shared/scratch/mrbench  # generated data; the nodes must see it

# queue_timeout: 24h              # how long to wait for nodes
# startup_timeout: 15m            # how long a running job has to connect
