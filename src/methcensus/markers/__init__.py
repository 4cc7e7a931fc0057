"""Marker selection and reference building from purified samples."""
