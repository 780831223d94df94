// What all kernels share: how rows are handed out, sums over threads, and the losses.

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

// Consecutive rows of one block: `Span` in spans.rs. The first five fields are addresses.
typedef struct {
  fs_long values, indices, offsets, labels, weights, rows, first_row;
} Span;

// Share s of the rows is spans[shares[s]] up to spans[shares[s + 1]].
#define FS_SHARES FS_GLOBAL const Span *spans, Longs shares
#define FS_EACH_SPAN(at, share) for (fs_long at = shares[share]; at < shares[(share) + 1]; at++)

FS_FUNCTION double weight_of(Span span, int row) {
  return span.weights ? FS_LOAD((Input)span.weights + row) : 1.0;
}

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

// w·value, and 0 for w = 0 even where the value overflowed.
FS_FUNCTION double weighted(double weight, double value) { return weight > 0 ? weight * value : 0; }

// Adds w·ℓ to `loss` and returns w·∂ℓ/∂m. With z = m for label 0 and −m for label 1:
// ℓ = max(z, 0) + ln(1 + e^−|z|) and ∂ℓ/∂m = ±sigmoid(z).
FS_FUNCTION double logistic(Real margin, double label, double weight, double* loss) {
  const Real sign = label > 0 ? -1 : 1, z = sign * margin, e = exp(-fabs(z));
  *loss += weighted(weight, fmax(z, (Real)0) + log1p(e));
  return weighted(weight, sign * (z < 0 ? e : 1) / (1 + e));
}

// Turns a row's margins, `stride` apart, into w·∂ℓ/∂m and returns w·ℓ. With M the largest margin:
// ℓ = ln Σ exp(mₖ − M) + M − m_y and ∂ℓ/∂mₖ = softmaxₖ − (k = y).
FS_FUNCTION double softmax(Output margins, fs_long stride, int classes, double label, double weight) {
  double largest = -FS_INFINITY, own = 0, total = 0;
  for (int k = 0; k < classes; k++) {
    const double margin = margins[k * stride];
    largest = fmax(largest, margin);
    if (k == label) own = margin;
  }
  for (int k = 0; k < classes; k++) {
    const double e = exp(margins[k * stride] - largest);
    margins[k * stride] = e;
    total += e;
  }
  const double scale = 1 / total, loss = log(total) + (largest - own);
  for (int k = 0; k < classes; k++) {
    margins[k * stride] = weighted(weight, margins[k * stride] * scale - (k == label ? 1 : 0));
  }
  return weighted(weight, loss > -FS_LN_SMALLEST_PROBABILITY ? FS_INFINITY : loss);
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
