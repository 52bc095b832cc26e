# Rscript lme4.R DATA FAMILY FORMULA [NULL TOYS]
# Fits by maximum likelihood and, given a null formula, tests it with `simulate` and `refit`. Prints JSON.
suppressMessages(library(lme4))
given <- commandArgs(trailingOnly = TRUE)
rows <- read.csv(given[1])

fit <- function(formula) {
  if (given[2] == "normal") lmer(as.formula(formula), rows, REML = FALSE)
  else glmer(as.formula(formula), rows, family = given[2])
}
ratio <- function(full, null) 2 * as.numeric(logLik(full) - logLik(null))
elapsed <- function() proc.time()[["elapsed"]]

full <- fit(given[3])
if (length(given) == 3) {
  cat(sprintf('{"log_likelihood": %.6f}\n', as.numeric(logLik(full))))
} else {
  null <- fit(given[4])
  observed <- ratio(full, null)
  start <- elapsed()
  toys <- simulate(null, as.integer(given[5]), seed = 1)
  ratios <- suppressMessages(suppressWarnings(sapply(toys, function(y) ratio(refit(full, y), refit(null, y)))))
  cat(sprintf(
    '{"start": %.3f, "seconds": %.3f, "statistic": %.6f, "p": %.6f}\n',
    start, elapsed() - start, observed, mean(ratios >= observed)
  ))
}
