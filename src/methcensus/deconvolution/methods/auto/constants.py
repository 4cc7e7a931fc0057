"""The constants of the default estimator. docs/accuracy.md has the equations in which they appear.

`benchmarks/fit_estimator.py` and `foreign_reads.py` compute those marked "fitted". The others were set by hand.
"""

# Arrays
CONTRAST_POWER = 0.5  # fitted: a marker's weight rises as this power of its variance between cell types
CURVATURE_SD = 0.1  # fitted: the prior of the term that shifts intermediate levels
RANDOM_EFFECT_VARIANCE = 1.0  # fitted: a sample's variance along the replicates' directions, relative to theirs
DEGREES_OF_FREEDOM = 10  # of the errors' t distribution; with fewer, a subtype's markers become outliers
ROUND_COUNT = 4
CONTRAST_FLOOR = 0.01  # added to a marker's variance between cell types
MAX_DIRECTIONS = 8  # random effects for each cell type
EXTREME_SD = 0.04  # of an array's extreme quantile about the reference's, as a proportion of the range
MIN_RANGE_CONTRAST = 0.5  # the norm of the residual of a constant on the cell types; the offset's error is σ over it
TYPICAL_EXTREMES = (0.03, 0.95)  # of an array, for a reference whose markers do not reach the ends of the range

# Counts
# Fitted: a fragment with 1, 2 or 3 calls is entirely in its marker's state with the probability
# intercept + slope × proportion^power, where the proportion is the reference's, for fragments with more calls.
SHORT_FRAGMENT_CURVES = ((0.0745, 0.72, 0.736), (0.0119, 0.813, 1.03), (0.00226, 0.883, 1.12))
COUNT_CONTRAST_POWER = 1.0  # fitted: as CONTRAST_POWER, for levels
# Between the systematic errors of one cell type's markers. It is twice the fitted value, which rests on three sets.
COUNT_CORRELATION = 0.1
COUNT_ROUND_COUNT = 7
MIN_PROPORTION = 0.002  # the rate of sequencing errors bounds an expected proportion
OVERDISPERSION = 0.01  # the prior mean of the beta-binomial correlation, and its standard deviation
MIN_LEVEL_OVERDISPERSION, MIN_CLASS_OVERDISPERSION = 0.01, 0.002
SHORT_FRAGMENT_OVERDISPERSION = 0.1  # further: short fragments see single CpGs, which differ within a marker
OFFSET_SD, TOP_SD = 0.03, 0.05  # the priors of the levels of unmethylated and of methylated DNA
COUNT_CURVATURE_SD = 0.05
PLATFORM_FACTOR = 3  # multiplies the priors of the range and the curvature, for a reference from arrays
BACKGROUND_SD, MIN_BACKGROUND = 0.5, 0.004  # the prior of a U/X/M background, relative to the expected one
TOTAL_SD = 0.03  # the prior of the sum of the cell types' coefficients, for U/X/M proportions
MIN_MARKER_MOLECULES = 10  # at a cell type's markers together; with fewer, it is not estimable

# Intervals and detection
MARKER_CORRELATION = 0.2  # fitted: between the errors of one cell type's markers on arrays
BIAS_VARIANCE = 6.0  # fitted: a fraction f has a bias of variance this × σ² × f(1 - f)
COUNT_BIAS_VARIANCE = 2.0  # fitted: the same for counts
FALSE_DETECTION_RATE = 0.05  # for all cell types of a sample together
DETECTION_POWER = 0.95  # at the detection limit

# Foreign DNA
MAX_SIGNAL = 0.08  # fitted
MAX_REPLICATE_SIGNAL = 0.07  # with replicates, which give each probe's noise; one grid step under its fitted value
MAX_CONSENSUS = 0.12  # fitted
MIN_AGREEING_MARKERS = 8  # fitted
SIGNAL_QUANTILE = 0.98
MIN_CONSENSUS_Z = 0.7
MIN_TESTED_MOLECULES = 30  # a level from fewer is too noisy for the test
COUNT_NOISE_MULTIPLE = 2  # standard deviations that are subtracted from a residual; for arrays, one
REGION_OVERDISPERSION = 0.01  # fitted: the beta-binomial correlation between donors, at an invariant region
MIN_REGION_LOG_RATIO = 4.0  # of the likelihoods of the invariant regions with and without foreign DNA
VARIANT_PROPORTION = 0.02  # of the invariant regions, which a donor's genotype may shift; as 1 - SIGNAL_QUANTILE
DRIFT_PROPORTION = 0.002  # fitted: of the invariant regions, at which a donor differs by less than an allele would
MIN_TESTED_REGIONS, MIN_TESTED_DEPTH = 200, 20  # covered invariant regions and their median molecules, for "not found"
# A false fraction would lower those of all known types, so reporting one needs more evidence than the status does.
MIN_REPORTED_UNKNOWN, REPORTED_SIGNAL, MIN_CONSENSUS_TRACE = 0.15, 0.1, 0.1
REPORTED_TAIL_RATIO = 5  # of the shifted markers' mean signal to σ
MAX_UNTESTED_RESIDUAL = 0.1  # healthy blood from another laboratory than the reference's has up to 0.08
TESTED_BOUND, UNTESTED_BOUND = 0.2, 0.5  # the foreign fraction that a sample without evidence of any may have

# The range of a sample whose status is `good`
MAX_ARRAY_RANGE_LOSS = 0.25  # at either end; unnormalised arrays of healthy blood lose up to 0.2
MAX_READ_RANGE_LOSS = 0.08  # the same, where samples and reference are both sequenced
MIN_GAIN, MAX_GAIN = 0.66, 1.5
