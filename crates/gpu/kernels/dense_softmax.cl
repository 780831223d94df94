// The softmax gradient over dense rows, as two small matrix products per tile of FS_THREADS rows,
// FS_CLASSES classes at a time. The second product finds a tile of narrow rows in the cache.

// Columns staged at a time.
#define STRIP 16

// margins[k·FS_THREADS] = xᵢ·βₖ + bₖ, with one thread per row i.
FS_FUNCTION void tile_margins(Values x, int rows, int cols, int classes, Input coefficients, Input shifts,
                              Output margins, FS_LOCAL Real* staged, FS_LOCAL Real* betas) {
  const int lane = FS_THREAD % STRIP, slot = FS_THREAD / STRIP;
  for (int k0 = 0; k0 < classes; k0 += FS_CLASSES) {
    Real sums[FS_CLASSES];
    FS_UNROLL for (int k = 0; k < FS_CLASSES; k++) {
      sums[k] = k0 + k < classes ? coefficients[(fs_long)cols * classes + k0 + k] : 0;
    }
    for (int c0 = 0; c0 < cols; c0 += STRIP) {
      const int col = c0 + lane;
      const Real shift = shifts && col < cols ? shifts[col] : 0;
      Real loaded[STRIP];
      FS_UNROLL for (int i = 0; i < STRIP; i++) {
        const int row = i * (FS_THREADS / STRIP) + slot;
        loaded[i] = row < rows && col < cols ? FS_LOAD(x + row * cols + col) : 0;
      }
      FS_BARRIER();
      for (int i = FS_THREAD; i < STRIP * FS_CLASSES; i += FS_THREADS) {
        const int c = c0 + i / FS_CLASSES, k = k0 + i % FS_CLASSES;
        betas[i] = c < cols && k < classes ? FS_LOAD(coefficients + (fs_long)c * classes + k) : 0;
      }
      FS_UNROLL for (int i = 0; i < STRIP; i++) {
        staged[(i * (FS_THREADS / STRIP) + slot) * (STRIP + 1) + lane] = loaded[i] - shift;
      }
      FS_BARRIER();
      FS_UNROLL for (int c = 0; c < STRIP; c++) {
        const Real value = staged[FS_THREAD * (STRIP + 1) + c];
        FS_UNROLL for (int k = 0; k < FS_CLASSES; k++) sums[k] += value * betas[c * FS_CLASSES + k];
      }
    }
    FS_UNROLL for (int k = 0; k < FS_CLASSES; k++) {
      if (k0 + k < classes) margins[(fs_long)(k0 + k) * FS_THREADS] = sums[k];
    }
  }
}

// partial += Xᵀ·residuals. `lanes` threads take one column each; each such run of threads has its
// own rows and its own partial.
FS_FUNCTION void tile_gradient(Values x, int rows, int cols, int classes, int lanes, Input shifts,
                               Output residuals, Output partial, FS_LOCAL Real* staged) {
  const int lane = FS_THREAD % lanes, slot = FS_THREAD / lanes, slots = FS_THREADS / lanes;
  for (int k0 = 0; k0 < classes; k0 += FS_CLASSES) {
    FS_BARRIER();
    FS_UNROLL for (int k = 0; k < FS_CLASSES; k++) {
      staged[FS_THREAD * FS_CLASSES + k] = k0 + k < classes ? residuals[(fs_long)(k0 + k) * FS_THREADS] : 0;
    }
    FS_BARRIER();
    for (int col = lane; col < cols; col += lanes) {
      const Real shift = shifts ? shifts[col] : 0;
      Real sums[FS_CLASSES] = {0};
      for (int first = slot; first < rows; first += STRIP * slots) {
        Real loaded[STRIP];
        FS_UNROLL for (int i = 0; i < STRIP; i++) {
          const int row = first + i * slots;
          loaded[i] = row < rows ? FS_LOAD(x + row * cols + col) : 0;
        }
        FS_UNROLL for (int i = 0; i < STRIP; i++) {
          FS_LOCAL const Real* factors = staged + (first + i * slots) * FS_CLASSES;
          FS_UNROLL for (int k = 0; k < FS_CLASSES; k++) sums[k] += (loaded[i] - shift) * factors[k];
        }
      }
      FS_UNROLL for (int k = 0; k < FS_CLASSES; k++) {
        if (k0 + k < classes) partial[(fs_long)col * classes + k0 + k] += sums[k];
      }
    }
    if (lane < FS_CLASSES && k0 + lane < classes) {
      double sum = 0;
      for (int row = slot; row < rows; row += slots) sum += staged[row * FS_CLASSES + lane];
      partial[(fs_long)cols * classes + k0 + lane] += sum;
    }
  }
}

// `lanes` is a power of two from STRIP to FS_THREADS. `workspace` has classes·FS_THREADS numbers per group.
FS_KERNEL_FITTING(FS_RESIDENT)
dense_softmax(FS_SHARES, fs_long cols, fs_long classes, fs_long lanes, Input coefficients, Nullable shift_address,
              Output workspace, Output partials) {
  Input shifts = (Input)shift_address;
  FS_SHARED Real staged[FS_THREADS * (STRIP + 1)], betas[STRIP * FS_CLASSES];
  FS_SHARED double scratch[FS_THREADS];
  const fs_long length = (cols + 1) * classes + 1;
  Output partial = partials + (FS_GROUP * FS_THREADS + FS_THREAD) / lanes * length;
  Output margins = workspace + FS_GROUP * classes * FS_THREADS + FS_THREAD;
  for (fs_long i = FS_THREAD % (int)lanes; i < length; i += lanes) partial[i] = 0;

  double loss = 0;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int first = 0; first < span.rows; first += FS_THREADS) {
      const int rows = min((int)span.rows - first, FS_THREADS);
      Values x = (Values)span.values + first * cols;
      const bool present = FS_THREAD < rows;
      const double label = present ? FS_LOAD((Input)span.labels + first + FS_THREAD) : 0;
      const double weight = present ? weight_of(span, first + FS_THREAD) : 0;
      tile_margins(x, rows, cols, classes, coefficients, shifts, margins, staged, betas);
      loss += softmax_loss(margins, FS_THREADS, classes, label, weight);
      tile_gradient(x, rows, cols, classes, lanes, shifts, margins, partial, staged);
    }
  }
  loss = sum_lanes(loss, FS_THREADS, scratch);
  if (FS_THREAD == 0) partial[length - 1] = loss;
}
