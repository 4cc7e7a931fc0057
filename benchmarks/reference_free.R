# Rscript reference_free.R PACKAGE LEVELS K OUTPUT, for RefFreeEWAS or TOAST. Prints the fit's CPU seconds.
arguments <- commandArgs(trailingOnly = TRUE)
library(arguments[1], character.only = TRUE)
levels <- as.matrix(read.csv(arguments[2], row.names = 1))
count <- as.integer(arguments[3])
estimate_fractions <- switch(arguments[1],
  RefFreeEWAS = function() RefFreeCellMix(levels, K = count, verbose = FALSE)$Omega,
  # TOAST selects 1,000 markers by default, which must be fewer than the table has.
  TOAST = function() csDeconv(levels, count, nMarker = min(1000, nrow(levels) %/% 2))$estProp
)
set.seed(0)
times <- system.time(fractions <- estimate_fractions())
write.csv(fractions, arguments[4])
cat("\n", times[["user.self"]] + times[["sys.self"]], "\n")
