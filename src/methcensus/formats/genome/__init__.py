"""Genomes and their annotation."""
