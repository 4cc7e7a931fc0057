"""Figures and the HTML page, rendered from the output files of the tools."""
