# Sends this checkout's code with the job; submit from the top of the checkout. The dependencies
# are installed on the nodes (see cluster/), so that a new node does not begin by running pip.
working_dir: .
excludes:
  - /*
  - "!/." # Ray matches the folder itself against these too
  - "!/dbt"
  - "!/jobs"
  - "!/relay_ray"
  - /dbt/logs
  - /dbt/target
  - __pycache__
env_vars:
  PYTHONUNBUFFERED: "1"
  # Workers keep freed memory for their next batch.
  MALLOC_TRIM_THRESHOLD_: "500000000"
  MALLOC_MMAP_THRESHOLD_: "33554432"
