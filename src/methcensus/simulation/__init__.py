"""Samples of known make-up, and scores against that truth."""
