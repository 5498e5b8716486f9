"""Any `relay` command as a Ray job: `python -m jobs.run run quarterly ...`.

The `relay` program on a node runs the code installed there. This runs the code sent with the job.
"""

from relay_ray.__main__ import main

if __name__ == "__main__":
    main()
