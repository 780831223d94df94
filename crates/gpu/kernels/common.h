// What all kernels share: how rows are handed out, and sums over threads.

// A stored feature. The fused kernels also multiply in this type, and sum in it within a tile.
#if FS_SINGLE
typedef float Real;
#else
typedef double Real;
#endif

typedef FS_GLOBAL const Real* Values;
typedef FS_GLOBAL const double* Input;
typedef FS_GLOBAL double* Output;
typedef FS_GLOBAL const fs_long* Longs;
typedef FS_GLOBAL const fs_uint* Indices;
// An address that may be 0. NVIDIA's OpenCL refuses a null pointer as an argument.
typedef fs_long Nullable;

// Consecutive rows of one block: `Span` in spans.rs. The first six fields are addresses.
typedef struct {
  fs_long values, indices, offsets, labels, weights, baselines, rows, first_row, place;
} Span;

// Share s of the rows is spans[shares[s]] up to spans[shares[s + 1]].
#define FS_SHARES FS_GLOBAL const Span *spans, Longs shares
#define FS_EACH_SPAN(at, share) for (fs_long at = shares[share]; at < shares[(share) + 1]; at++)

FS_FUNCTION double weight_of(Span span, int row) {
  return span.weights ? FS_LOAD((Input)span.weights + row) : 1.0;
}

typedef struct {
  Values values;
  // Null in a dense row.
  Indices indices;
  int count;
} Row;

// Past the end of the span, a row without entries.
FS_FUNCTION Row row_of(Span span, int row, fs_long cols) {
  Longs offsets = (Longs)span.offsets;
  const int first = min(row, (int)span.rows), next = min(row + 1, (int)span.rows);
  const fs_long start = offsets ? offsets[first] : first * cols, end = offsets ? offsets[next] : next * cols;
  const Row found = {(Values)span.values + start, offsets ? (Indices)span.indices + start : (Indices)0, (int)(end - start)};
  return found;
}

FS_FUNCTION fs_long col_at(Row row, int entry) { return row.indices ? FS_LOAD(row.indices + entry) : entry; }

FS_FUNCTION double value_at(Row row, int entry, Input shifts) {
  return FS_LOAD(row.values + entry) - (shifts ? FS_LOAD(shifts + col_at(row, entry)) : 0);
}

// The parameters of the kernels that write a panel: see panel.cl.
#define FS_PANEL                                                                                       \
  FS_SHARES, fs_long cols, fs_long width, fs_long side, fs_long form, fs_long lanes, fs_long first_row, \
      Input coefficients, Nullable shift_address, Output phis, Output panel

// `Grouping` in crates/core.
enum { LABEL_SUMS, LABEL_MOMENTS, EUCLIDEAN, COSINE, BY_LENGTHS };

#define FS_NAN (FS_INFINITY - FS_INFINITY)

// The sum over each run of `lanes` threads, a power of two; the run's first thread gets it.
// All threads of the group must call it together. `scratch` has one number per thread.
FS_FUNCTION double sum_lanes(double value, int lanes, FS_LOCAL double* scratch) {
  const int lane = FS_THREAD & (lanes - 1);
  int distance = lanes / 2;
#ifdef FS_WARP
  const int nearest = FS_WARP;
#else
  const int nearest = 1;
#endif
  for (; distance >= nearest; distance /= 2) {
    FS_BARRIER();
    scratch[FS_THREAD] = value;
    FS_BARRIER();
    if (lane < distance) value += scratch[FS_THREAD + distance];
  }
#ifdef FS_WARP
  for (; distance > 0; distance /= 2) value += FS_SHUFFLE_DOWN(value, distance);
#endif
  return value;
}

// The sum over threads that are a multiple of `lanes` apart; the first `lanes` threads get it.
FS_FUNCTION double sum_slots(double value, int lanes, FS_LOCAL double* scratch) {
  for (int distance = FS_THREADS / 2; distance >= lanes; distance /= 2) {
    FS_BARRIER();
    scratch[FS_THREAD] = value;
    FS_BARRIER();
    if (FS_THREAD < distance) value += scratch[FS_THREAD + distance];
  }
  return value;
}

// The larger value wins, and of two equal ones the lower index.
FS_FUNCTION void keep_better(double* value, int* index, double other, int its) {
  const bool wins = (other > *value) | ((other == *value) & (its < *index));
  *value = wins ? other : *value;
  *index = wins ? its : *index;
}

// Of each run of `lanes` threads, a power of two up to 32, the `index` with the best `value`; the run's
// first thread gets it. All threads of the group must call it together.
// `values` and `indices` have one number per thread.
FS_FUNCTION int best_of_lanes(double value, int index, int lanes, FS_LOCAL double* values, FS_LOCAL int* indices) {
  for (int distance = lanes / 2; distance > 0; distance /= 2) {
#ifdef FS_WARP
    const double other = FS_SHUFFLE_DOWN(value, distance);
    const int its = FS_SHUFFLE_DOWN(index, distance);
#else
    FS_BARRIER();
    values[FS_THREAD] = value;
    indices[FS_THREAD] = index;
    FS_BARRIER();
    const double other = values[(FS_THREAD + distance) % FS_THREADS];
    const int its = indices[(FS_THREAD + distance) % FS_THREADS];
#endif
    keep_better(&value, &index, other, its);
  }
  return index;
}

#ifdef FS_WIDTH
// How many groups share out `width` classes. The variant of width 1 only ever gets one class.
FS_FUNCTION fs_long class_runs(fs_long width) { return FS_WIDTH == 1 ? 1 : (width + FS_WIDTH - 1) / FS_WIDTH; }

// Adds an entry x to its column's FS_WIDTH sums. `factors` are its row's: for moments the weight,
// for a gradient the residuals of up to `classes` classes.
FS_FUNCTION void add_entry(double* sums, double x, Input factors, fs_long classes) {
#if FS_MOMENTS
  const double weight = factors ? FS_LOAD(factors) : 1.0;
  sums[0] += weight > 0 ? 1 : 0;
  sums[1] += weight;
  sums[2] += weight * x;
  sums[3] += weight * x * x;
#else
  FS_UNROLL for (int k = 0; k < FS_WIDTH; k++) {
    if (k == 0 || k < classes) sums[k] += x * FS_LOAD(factors + k);
  }
#endif
}
#endif
