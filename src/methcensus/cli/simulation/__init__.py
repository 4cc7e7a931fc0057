"""The commands of `methcensus simulate`."""
