"""Beta matrices and array manifests."""
