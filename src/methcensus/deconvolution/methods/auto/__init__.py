"""The parts of the default estimator. docs/accuracy.md describes it."""
