# Rscript ewas.R READER MATRIX PARTS: reads a matrix and scans it with limma, PARTS times over, on one thread.
# A whole array of 1,000 samples is read in parts because lmFit holds several copies of its 7 GB.
arguments <- commandArgs(trailingOnly = TRUE)
read_matrix <- switch(arguments[1],
  fread = function(path) as.matrix(data.table::fread(path, nThread = 1), rownames = 1),
  read.delim = function(path) as.matrix(read.delim(path, row.names = 1, colClasses = c("character", rep("numeric", 1000))))
)
sheet <- read.csv("ewas_sheet.csv")
fractions <- as.matrix(read.csv("ewas_fractions.csv", row.names = 1))[, -1]
design <- model.matrix(~ group + age + sex + fractions, sheet)
for (part in seq_len(as.integer(arguments[3]))) {
  fit <- limma::eBayes(limma::lmFit(read_matrix(arguments[2]), design))
}
