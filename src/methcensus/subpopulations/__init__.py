"""Reference-free inference of the methylation profiles of a sample's subpopulations."""
