"""The jobs of `methcensus simulate` and its subcommands."""
