// Writes the rows z of a square, of `side` numbers each, into `panel`, from row `first_row` of the pass on,
// in three steps. `phis` has `width` numbers per row. `lanes` threads share a row's entries.

// `Form` in passes/panel.rs.
enum { LOGISTIC_FORM, SOFTMAX_FORM, WEIGHTED_FORM, LABELLED_FORM, PLAIN_FORM };

// Groups are shares × classes.
FS_KERNEL panel_margins(FS_PANEL) {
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
        margin += value_at(row, entry, shifts) * coefficients[col_at(row, entry) * width + k];
      }
      margin = sum_lanes(margin, lanes, scratch);
      if (lane == 0 && first + slot < span.rows) {
        phis[(span.first_row + first + slot - first_row) * width + k] = margin + coefficients[cols * width + k];
      }
    }
  }
}

// Margins become factors, and z gets its end. The plain form is [x, w].
FS_KERNEL panel_factors(FS_PANEL) {
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int row = FS_THREAD; row < span.rows; row += FS_THREADS) {
      const fs_long in_panel = span.first_row + row - first_row;
      const double root = sqrt(weight_of(span, row));
      Output phi = phis + in_panel * width;
      if (form == LOGISTIC_FORM) {
        // √(p·(1 − p)) = e / (1 + e²) with e = exp(−|m|/2).
        const double e = exp(-0.5 * fabs(phi[0]));
        phi[0] = weighted(root, e / (1 + e * e));
      } else if (form != SOFTMAX_FORM) {
        phi[0] = form == PLAIN_FORM ? 1 : root;
      } else {
        // No class has the label −1, so this leaves √w·p.
        softmax(phi, 1, width, -1, root);
      }
      Output end = panel + in_panel * side + cols * width;
      for (int f = 0; f < width; f++) end[f] = form == PLAIN_FORM ? weight_of(span, row) : phi[f];
      if (form == LABELLED_FORM) end[1] = root * (((Input)span.labels)[row] - coefficients[0]);
    }
  }
}

// The panel of sparse rows must start as zeros.
FS_KERNEL panel_rows(FS_PANEL) {
  Input shifts = (Input)shift_address;
  const int lane = FS_THREAD % (int)lanes, slots = FS_THREADS / (int)lanes;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int own = FS_THREAD / (int)lanes; own < span.rows; own += slots) {
      const Row row = row_of(span, own, cols);
      const fs_long in_panel = span.first_row + own - first_row;
      for (int entry = lane; entry < row.count; entry += lanes) {
        const fs_long col = col_at(row, entry);
        const double x = value_at(row, entry, shifts);
        for (int f = 0; f < width; f++) {
          panel[in_panel * side + col * width + f] = phis[in_panel * width + f] * x;
        }
      }
    }
  }
}
