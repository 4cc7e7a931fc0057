"""Scores of estimates against known answers."""
