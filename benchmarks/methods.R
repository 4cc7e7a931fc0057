# Rscript methods.R JOB FILE...: runs one original implementation, and prints its seconds per sample or in total.
arguments <- commandArgs(trailingOnly = TRUE)
tables <- lapply(arguments[-1], function(path) as.matrix(data.table::fread(path), rownames = 1))
y <- tables[[1]]
x <- if (length(tables) > 1) tables[[2]]
fit_per_sample <- function(fit) function(y) apply(y, 2, fit)
make_glmnet <- function(alpha) fit_per_sample(function(levels) glmnet::glmnet(x, levels, alpha = alpha))
make_emeth <- function(family, variance) function(y) {
  EMeth::emeth(y, rep(0, ncol(y)), x, aber = FALSE, V = variance, family = family, nu = 0)
}
jobs <- list(
  nnls = fit_per_sample(function(levels) nnls::nnls(x, levels)),
  ols = fit_per_sample(function(levels) lm(levels ~ x - 1)),
  rpc = function(y) EpiDISH::epidish(y, x, "RPC"),
  cp = function(y) EpiDISH::epidish(y, x, "CP"),
  cbs = function(y) EpiDISH::epidish(y, x, "CBS"),
  ridge = make_glmnet(0), elastic_net = make_glmnet(0.5), lasso = make_glmnet(1),
  dcq = function(y) ComICS::dcq(x, y, data.frame(rownames(x)), number_of_repeats = 10),
  methylresolver = fit_per_sample(function(levels) robustbase::ltsReg(x, levels, alpha = 0.5, mcd = FALSE)),
  fardeep = function(y) FARDEEP::fardeep(x, y, permn = 1),
  emeth_normal = make_emeth("normal", "c"), emeth_binom = make_emeth("normal", "b"),
  emeth_laplace = make_emeth("laplace", "c"),
  icedt = function(y) ICeDT::ICeDT(y, x, tumorPurity = rep(0, ncol(y)), maxIter_prop = 30, rhoConverge = 0.0015),
  t_tests = function(y) for (k in 0:5) genefilter::rowttests(y, factor((seq_len(ncol(y)) - 1) %% 6 == k)),
  celldmc = function(y) EpiDISH::CellDMC(y, seq_len(ncol(y)) %% 2, x)
)
job <- jobs[[arguments[1]]]
by_sample <- !arguments[1] %in% c("t_tests", "celldmc")
invisible(capture.output(job(if (by_sample) y[, 1:2] else y[1:50, ])))  # loads the package
seconds <- system.time(capture.output(fit <- job(y)))[["elapsed"]]
cat("\n", seconds / if (by_sample) ncol(y) else 1, "\n")
