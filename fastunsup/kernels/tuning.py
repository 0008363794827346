"""Every block size, and every crossover between two routes to the same result.

They change speed, and results only by rounding. `scripts/tune` measures them on the jobs in
`benchmarks/tuning.py`. A figure below is a job's time with another value over its time with this
one, as the least of seven turns on two Zen 5 cores. "Flat" means that no figure was further from 1
than that machine's noise, which is about 0.25. Work is counted in multiply-adds.
"""

# Threads

# A task has at least this much work, so that it outweighs waking a thread. Flat from 1/4 to 4 times
# on small fits of k-means and NMF.
TASK_WORK = 1 << 20
# A pass has at most this many tasks, which gives four to each of 64 cores. That is reasoned and not
# measured. On two cores it is flat from 64 to 1024.
MOST_TASKS = 256
# A task has at least this much work for each sum that it clears and merges. For a mixture of 16 in
# 64 features, a quarter gave 1.05 and four times 1.6.
TASK_WORK_PER_SUM = 2048
# Up to this many of the tasks' sums are merged on one thread. Flat on two cores, where a merge is a
# small part of a pass.
MOST_SUMS_ON_ONE_THREAD = 1 << 16
# NumPy's passes over X are cut into slices of this many entries, one for each thread at a time.
# Flat from 1/4 to 4 times.
SLICE_ENTRIES = 1 << 19

# Arrays

# A Fortran-ordered array of more entries is transposed by our kernel. Leaving it to NumPy gave 1.4
# for PCA of 10,000 × 10 and 1.6 for 500,000 × 10. A smaller one is not worth compiling for.
LEAST_ENTRIES_TO_TRANSPOSE = 1 << 15
# The transposing kernel moves tiles of these sides. Half or twice either gave 0.95 to 1.2.
TRANSPOSE_ROWS = 128
TRANSPOSE_COLUMNS = 8
# A result with fewer columns is stored column by column. Flat at 3 and at 48 columns.
LEAST_COLUMNS_TO_STORE_BY_ROW = 16
# Sparse rows are made dense in pieces of this many entries. For PCA of 50,000 × 200, a quarter gave
# 1.06, and four times 0.8 for four times the memory.
TRANSFORMED_PIECE_ENTRIES = 1 << 18

# Linear algebra

# A tile of a Gram matrix sums this many rows at a time, and a band of this many entries is packed
# at once. Flat for PCA of 20,000 × 800, from half to twice the depth and 1/4 to 4 times the band.
GRAM_DEPTH = 256
GRAM_BAND_ENTRIES = 1 << 20
# A projection packs this many features at a time. Half and twice both gave 1.08 at 1000 features.
PROJECTION_DEPTH = 128
# A group's rows are queued up to this many, and then added to its moments. Flat from half to twice.
MOMENT_BATCH_ROWS = 96
# Rows of up to this many bytes lie along the lanes for their moments. In float32, the general
# kernel gave 5.2 at 3 features, 2.4 at 8 and 1.1 at 16. In float64 it gave 1.4 at 8 and, against
# this kernel, 0.6 at 24.
FEW_FEATURE_ROW_BYTES = 64
# That kernel takes this many panels at a time. Half gave 1.1, and twice 1.2.
FEW_FEATURE_PANELS = 4
# A scatter matrix is summed task by task up to a number of features, and beyond that as one shared
# Gram matrix. The limit is a feature for every so many rows, within these bounds. Flat for either
# route from 100 to 800 features, with the shared matrix ahead by 1.2 at the widest. The rows per
# feature were not varied.
SCATTER_FEW_FEATURES = 160
SCATTER_MOST_FEATURES = 512
SCATTER_ROWS_PER_FEATURE = 16
# `inverse_transform` puts rows along the lanes up to this many features. The general kernel gave
# 6.3 at 3 features, 2.0 at 9 and 1.3 at 16, and the two were level at 20.
MOST_FEATURES_TO_REBUILD_BY_LANE = 20
# The general kernel rebuilds this many rows at a time. Half and twice took the same time.
RECONSTRUCTION_BAND_ROWS = 8

# PCA. The best values depend on the spectrum, and these were measured on 16 Gaussian blobs.

# Lanczos iteration is tried on a covariance if its basis is expected to stay under this share of
# the matrix's side. For 10 components it gave 1.7 at side 200. LAPACK gave 0.5 at 400, 1.1 at 800.
LANCZOS_MOST_BASIS_SHARE = 0.55
# No covariance is formed if X's shorter side exceeds the expected basis this many times. For 10
# components of dense X, products gave 1.7 at side 600, and the covariance 0.7 at 2500. For sparse
# X, products gave 1.7 at 300, and the covariance 7.9 at 2000.
DENSE_SIDE_PER_BASIS_VECTOR = 8
SPARSE_SIDE_PER_BASIS_VECTOR = 3

# k-means

# Up to this many rows are assigned without packing the centres. With 256 centres of 64 features,
# packing gave 2.9 for one row and 2.3 for four, and was level at 16.
MOST_ROWS_WITHOUT_CODEBOOK = 4
# Scores are 16-bit integers from these sizes on, where the processor has VNNI. At 64 features,
# float32 gave 1.2 for 48 centres and 1.6 for 256, and at 32 features 1.4 for 256. The two were
# level at 32 rows, at 12 centres and at 10 features.
INT16_LEAST_ROWS = 128
INT16_LEAST_CENTRES = 24
INT16_LEAST_FEATURES = 20
# Rows keep distance bounds if a row's search is more work than this. Bounds gave 1.6 for 4 centres
# in 3 features and for 16 in 8, and were level over 20 iterations for 128 in 32.
BOUNDS_LEAST_SEARCH_WORK = 600
# Bounds are tested for this many rows before the doubtful ones are searched. Flat from 1/4 to 4
# times.
BOUNDS_RUN_ROWS = 12288
# The centres that moved are searched alone if they are fewer than this share of all, less this
# many. Never doing so gave 1.14 for 512 centres. The share was not varied.
MOVERS_MOST_SHARE = 0.9
MOVERS_OVERHEAD_CENTRES = 12
# Rows that changed cluster are gathered from runs of this many. Flat from 1/4 to 4 times.
TALLY_RUN_ROWS = 1536
# The search on a sample uses threads if a pass is this much work. Threads gave 1.5 for 8 centres on
# 1000 rows, and one thread 1.3 for 128 on 20,000.
LEAST_PASS_WORK_FOR_THREADS = 1 << 23

# Mixtures

# A pass of EM holds a band of at most this many panels, in at most this many bytes. This group was
# measured on Zen 3, with 12 components in 3 to 256 features. Half the panels gave up to 1.15, and
# an eighth of the bytes up to 1.3.
BAND_MOST_PANELS = 16
BAND_BYTES = 1 << 17
# A component's moments come from the whole band, or from its rows one by one, whichever is cheaper.
# Adding up the lanes of one of the band's sums costs as much as this many more panels. A queued row
# costs this many vector operations, and this many for each vector of its sums. Always queueing gave
# up to 3.1 and never queueing up to 3.2. Half or twice the last two gave 1.05 in geometric mean.
BAND_PANELS_PER_SUM = 3
QUEUED_ROW_VECTORS = 12
QUEUED_ROW_VECTORS_PER_SUM = 1.5
# A thread takes covariances whose eigenproblems add up to this many d³. Flat from 1/16 to 16 times.
EIGH_WORK_PER_THREAD = 1 << 20

# NMF

# A sweep packs this many entries of each row or column at a time, and a task takes a band of this
# many. Half the depth gave 1.1 and twice 0.95. A quarter of the band and four times it gave 1.1.
SWEEP_DEPTH = 64
SWEEP_BAND = 1024
# A thread takes this much work of a factor's Gram matrix. Flat from 1/4 to 4 times.
FACTOR_GRAM_WORK_PER_THREAD = 1 << 25
# `transform` solves pieces of this many entries. A quarter and four times both gave 1.1.
NMF_PIECE_ENTRIES = 1 << 20
# A row's weighted Gram matrix sums this many features at a time. Flat from half to twice.
NNLS_DEPTH = 128
# Up to this rank, a vector of rows is solved together. Row by row gave 2.2 at rank 8 and 1.8 at 24.
# At 64 the gain is within the noise, and the workspace grows with the square of the rank.
NNLS_MOST_RANK_BY_LANE = 32

# Sparse rows

# A sparse product prefetches the dense row this many entries ahead. Flat from 4 to 64.
SPARSE_PREFETCH_ENTRIES = 16
