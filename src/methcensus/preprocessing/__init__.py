"""From an array's raw intensities to betas and per-sample QC."""
