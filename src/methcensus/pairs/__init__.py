"""Enhancer–promoter pairs on single molecules (Margalit et al. 2021, Bioinformatics 37:i327)."""
