"""Show a result of the main job.

`summary.report` decides what is said, once, as a `Report`. `page` and `terminal` only lay that out,
and `record` gives the result's own fields as JSON.
"""
