# An mrbench site for LoadLeveler. Keys are dask-jobqueue's, with the few that docs/sites.md adds.
scheduler: loadleveler

# For each node. Its cores are shared among workers of about 8 threads, unless `processes` is set.
cores: 16
memory: 60GiB
# processes: 2

# queue: large                    # LoadLeveler's class
# account: myproject
# group: mygroup
# walltime: "01:00:00"
# one_job: false                  # a job for each node from `submit`, if llspawn.stdio fails

# Keywords to add, and parts of our own to leave out. `# @ queue` always stays last.
# job_extra_directives:
#   - task_affinity = core(16)
# job_directives_skip:
#   - resources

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
