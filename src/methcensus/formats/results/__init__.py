"""The results that our commands write and read back."""
