"""From overrides to jobs. `plan.jobs_of` is the way in."""
