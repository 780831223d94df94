// Writes the rows z of `Statistic::Curvature` into `panel`, from row `first_row` of the pass on, in three
// steps. `phis` has `width` numbers per row. `lanes` threads share a row's entries.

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

// Groups are shares × classes.
FS_KERNEL curvature_margins(FS_SHARES, fs_long cols, fs_long width, fs_long is_softmax, fs_long lanes,
                            fs_long first_row, Input coefficients, Nullable shift_address, Output phis, Output panel) {
  Input shifts = (Input)shift_address;
  FS_SHARED double scratch[FS_THREADS];
  const int lane = FS_THREAD % (int)lanes, slot = FS_THREAD / (int)lanes, slots = FS_THREADS / (int)lanes;
  const fs_long k = FS_GROUP % width;
  FS_EACH_SPAN(at, FS_GROUP / width) {
    const Span span = spans[at];
    for (int first = 0; first < span.rows; first += slots) {
      const Row row = row_of(span, first + slot, cols);
      double margin = 0;
      for (int entry = lane; entry < row.count; entry += lanes) {
        const fs_long col = row.indices ? row.indices[entry] : entry;
        margin += (row.values[entry] - (shifts ? shifts[col] : 0)) * coefficients[col * width + k];
      }
      margin = sum_lanes(margin, lanes, scratch);
      if (lane == 0 && first + slot < span.rows) {
        phis[(span.first_row + first + slot - first_row) * width + k] = margin + coefficients[cols * width + k];
      }
    }
  }
}

// Margins become factors, which are also the end of z.
FS_KERNEL curvature_factors(FS_SHARES, fs_long cols, fs_long width, fs_long is_softmax, fs_long lanes,
                            fs_long first_row, Input coefficients, Nullable shift_address, Output phis, Output panel) {
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int row = FS_THREAD; row < span.rows; row += FS_THREADS) {
      const fs_long in_panel = span.first_row + row - first_row;
      const double root = sqrt(weight_of(span, row));
      Output phi = phis + in_panel * width;
      if (!is_softmax) {
        // √(p·(1 − p)) = e / (1 + e²) with e = exp(−|m|/2).
        const double e = exp(-0.5 * fabs(phi[0]));
        phi[0] = weighted(root, e / (1 + e * e));
      } else {
        // No class has the label −1, so this leaves √w·p.
        softmax(phi, 1, width, -1, root);
      }
      for (int f = 0; f < width; f++) panel[(in_panel * (cols + 1) + cols) * width + f] = phi[f];
    }
  }
}

// The panel of sparse rows must start as zeros.
FS_KERNEL curvature_rows(FS_SHARES, fs_long cols, fs_long width, fs_long is_softmax, fs_long lanes,
                         fs_long first_row, Input coefficients, Nullable shift_address, Output phis, Output panel) {
  Input shifts = (Input)shift_address;
  const int lane = FS_THREAD % (int)lanes, slots = FS_THREADS / (int)lanes;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int own = FS_THREAD / (int)lanes; own < span.rows; own += slots) {
      const Row row = row_of(span, own, cols);
      const fs_long in_panel = span.first_row + own - first_row;
      for (int entry = lane; entry < row.count; entry += lanes) {
        const fs_long col = row.indices ? row.indices[entry] : entry;
        const double x = row.values[entry] - (shifts ? shifts[col] : 0);
        for (int f = 0; f < width; f++) {
          panel[(in_panel * (cols + 1) + col) * width + f] = phis[in_panel * width + f] * x;
        }
      }
    }
  }
}
