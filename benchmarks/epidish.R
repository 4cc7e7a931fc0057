# A typical EpiDISH run: Rscript epidish.R BETAS REFERENCE OUTPUT. Prints the fit's seconds per sample.
arguments <- commandArgs(trailingOnly = TRUE)
read_matrix <- function(path) {
  # Small files use read.csv, which avoids loading data.table.
  if (file.size(path) < 1e6) return(as.matrix(read.csv(path, row.names = 1)))
  as.matrix(data.table::fread(path, nThread = parallel::detectCores()), rownames = 1)
}
betas <- read_matrix(arguments[1])
reference <- read_matrix(arguments[2])
library(EpiDISH)
seconds <- system.time(fit <- epidish(betas, reference, method = "RPC"))[["elapsed"]]
write.table(fit$estF, arguments[3], sep = "\t")
cat(seconds / ncol(betas), "\n")
