"""Bytes and files: decompression, indexes, temporary files, downloads and atomic outputs."""
