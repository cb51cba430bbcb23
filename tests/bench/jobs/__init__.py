"""One file a job. Each has `run(bench)`, which yields a `Comparison` for each size that it times."""
