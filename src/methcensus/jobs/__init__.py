"""Jobs that stream files through the science. The commands and the library both call these."""
