"""Alignments, counts, fragments and long molecules."""
