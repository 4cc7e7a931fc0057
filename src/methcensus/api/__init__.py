"""The public functions: one for each job, on DataFrames. The package exports them by name."""
