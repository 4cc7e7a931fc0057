"""Tests of association between methylation and a phenotype."""
