"""One module for each command: parse, call the library, write. Nothing heavy is imported until a command runs."""
