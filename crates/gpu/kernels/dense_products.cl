// X·B and Xᵀ·R apart, for moments and for dense rows too wide for a fused kernel.
// A group works on FS_WIDTH of the `width` classes or moments.

#if !FS_MOMENTS
// margins[row·width + k] = x·βₖ. The whole group shares each row. Groups are shares × class runs.
FS_KERNEL dense_margins(FS_SHARES, fs_long cols, fs_long width, Input coefficients, Nullable shift_address,
                        Output margins) {
  Input shifts = (Input)shift_address;
  FS_SHARED double scratch[FS_THREADS];
  const fs_long runs = class_runs(width), k0 = FS_GROUP % runs * FS_WIDTH;
  FS_EACH_SPAN(at, FS_GROUP / runs) {
    const Span span = spans[at];
    for (int row = 0; row < span.rows; row++) {
      Values x = (Values)span.values + row * cols;
      double sums[FS_WIDTH] = {0};
      _Pragma("unroll 8")
      for (fs_long col = FS_THREAD; col < cols; col += FS_THREADS) {
        const double value = FS_LOAD(x + col) - (shifts ? FS_LOAD(shifts + col) : 0);
        add_entry(sums, value, coefficients + col * width + k0, width - k0);
      }
      FS_UNROLL for (int k = 0; k < FS_WIDTH; k++) {
        const double sum = sum_lanes(sums[k], FS_THREADS, scratch);
        if (FS_THREAD == 0 && k0 + k < width) margins[(span.first_row + row) * width + k0 + k] = sum;
      }
    }
  }
}
#endif

// One partial of cols·width sums per share. Groups are shares × runs of `lanes` columns × class runs.
FS_KERNEL dense_columns(FS_SHARES, fs_long cols, fs_long width, fs_long lanes, Input residuals, Nullable shift_address,
                        Output partials) {
  Input shifts = (Input)shift_address;
  FS_SHARED double scratch[FS_THREADS];
  const fs_long runs = class_runs(width), strips = (cols + lanes - 1) / lanes;
  const fs_long k0 = FS_GROUP % runs * FS_WIDTH, share = FS_GROUP / runs / strips;
  const fs_long col = FS_GROUP / runs % strips * lanes + FS_THREAD % (int)lanes;
  const int slot = FS_THREAD / (int)lanes, slots = FS_THREADS / (int)lanes;
  double sums[FS_WIDTH] = {0};
  if (col < cols) {
    const double shift = shifts ? shifts[col] : 0;
    FS_EACH_SPAN(at, share) {
      const Span span = spans[at];
      _Pragma("unroll 8")
      for (int row = slot; row < span.rows; row += slots) {
#if FS_MOMENTS
        Input factors = span.weights ? (Input)span.weights + row : (Input)0;
#else
        Input factors = residuals + (span.first_row + row) * width + k0;
#endif
        add_entry(sums, FS_LOAD((Values)span.values + row * cols + col) - shift, factors, width - k0);
      }
    }
  }
  FS_UNROLL for (int k = 0; k < FS_WIDTH; k++) {
    const double sum = sum_slots(sums[k], lanes, scratch);
    if (slot == 0 && col < cols && k0 + k < width) partials[(share * cols + col) * width + k0 + k] = sum;
  }
}
