// What each row brings to `Statistic::Groups`: its group, the factor of its entries, and its two tallies.
// `lanes` threads share a row.

#define FS_ASSIGN                                                                                      \
  FS_SHARES, fs_long cols, fs_long count, fs_long grouping, fs_long lanes, Input coefficients,        \
      Nullable shift_address, FS_GLOBAL fs_uint *groups, Output factors, Output firsts, Output seconds
#define FS_EACH_RUN_OF_ROWS(own, span) \
  for (int first = 0, own = FS_THREAD / (int)lanes; first < span.rows; first += FS_THREADS / (int)lanes, own = first + FS_THREAD / (int)lanes)

FS_KERNEL label_rows(FS_ASSIGN) {
  FS_SHARED double scratch[FS_THREADS];
  const int lane = FS_THREAD % (int)lanes;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    FS_EACH_RUN_OF_ROWS(own, span) {
      const Row row = row_of(span, own, cols);
      const int entries = grouping == LABEL_SUMS ? row.count : 0;
      int negative = 0, fractional = 0;
      for (int entry = lane; entry < entries; entry += lanes) {
        const Real x = FS_LOAD(row.values + entry);
        negative += x < 0;
        fractional += x != 0 && x != 1;
      }
      const double negatives = sum_lanes(negative, lanes, scratch), others = sum_lanes(fractional, lanes, scratch);
      if (lane == 0 && own < span.rows) {
        firsts[span.first_row + own] = negatives;
        seconds[span.first_row + own] = others;
      }
    }
  }
}

// The second step by label, with a thread to a row.
FS_KERNEL find_labels(FS_ASSIGN) {
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int own = FS_THREAD; own < span.rows; own += FS_THREADS) {
      const double label = ((Input)span.labels)[own], weight = weight_of(span, own);
      int low = 0;
      for (int high = count - 1; low < high;) {
        const int middle = (low + high) / 2;
        if (coefficients[middle] < label) low = middle + 1; else high = middle;
      }
      groups[span.first_row + own] = low;
      factors[span.first_row + own] = weight;
      if (grouping == LABEL_MOMENTS) firsts[span.first_row + own] = weight > 0 ? 1 : 0;
    }
  }
}

// The centres, column by column.
FS_KERNEL transpose_centres(Input coefficients, fs_long cols, fs_long count, Output transposed) {
  const fs_long at = FS_GROUP * FS_THREADS + FS_THREAD;
  if (at < cols * count) transposed[at] = coefficients[at % count * cols + at / count];
}

// Rounded, where a compiler would fuse a·b with the next sum.
FS_FUNCTION double product(double a, double b) { return fma(a, b, 0.0); }

// As dense_nearest.cl, and the lanes share out the centres.
FS_KERNEL sparse_nearest(FS_ASSIGN, Input transposed) {
  Input shifts = (Input)shift_address;
  FS_SHARED double tops[FS_THREADS];
  FS_SHARED int owners[FS_THREADS];
  const int lane = FS_THREAD % (int)lanes;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    FS_EACH_RUN_OF_ROWS(own, span) {
      const Row row = row_of(span, own, cols);
      double best = -FS_INFINITY, norm = 0;
      int winner = 0;
      for (int entry = 0; entry < (grouping == BY_LENGTHS ? row.count : 0); entry++) {
        norm += product(value_at(row, entry, shifts), value_at(row, entry, shifts));
      }
      norm = product(sqrt(norm), sqrt(norm));
      for (int k = lane; k < count; k += lanes) {
        const double square = grouping == COSINE ? 0 : coefficients[count * cols + k];
        double sum = 0;
        for (int entry = 0; entry < row.count; entry++) {
          sum += product(value_at(row, entry, shifts), FS_LOAD(transposed + col_at(row, entry) * count + k));
        }
        const double score = 2 * sum - (norm + (grouping == BY_LENGTHS ? product(sqrt(square), sqrt(square)) : square));
        winner = score > best ? k : winner;
        best = score > best ? score : best;
      }
      winner = best_of_lanes(best, winner, lanes, tops, owners);
      if (lane == 0 && own < span.rows) groups[span.first_row + own] = winner;
    }
  }
}

// Leaves ‖x‖² in `factors` and x·c in `firsts`, as dense_nearest.cl does for dense rows.
FS_KERNEL measure_rows(FS_ASSIGN) {
  Input shifts = (Input)shift_address;
  FS_SHARED double scratch[FS_THREADS];
  const int lane = FS_THREAD % (int)lanes;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    FS_EACH_RUN_OF_ROWS(own, span) {
      const Row row = row_of(span, own, cols);
      Input centre = coefficients + groups[span.first_row + min(own, (int)span.rows - 1)] * cols;
      double norm = 0, sum = 0;
      for (int entry = lane; entry < row.count; entry += lanes) {
        const double x = value_at(row, entry, shifts), c = FS_LOAD(centre + col_at(row, entry));
        norm += x * x;
        sum += x * c;
      }
      norm = sum_lanes(norm, lanes, scratch);
      sum = sum_lanes(sum, lanes, scratch);
      if (lane == 0 && own < span.rows) {
        factors[span.first_row + own] = norm;
        firsts[span.first_row + own] = sum;
      }
    }
  }
}

// ‖scale·x − c‖², from the differences wherever the product of a sparse row would cancel.
FS_FUNCTION double distance_to(Row row, Input shifts, double scale, double norm, Input centre, double centre_norm,
                               fs_long cols) {
  double sum = 0;
  if (row.indices) {
    for (int entry = 0; entry < row.count; entry++) sum += value_at(row, entry, shifts) * centre[col_at(row, entry)];
    const double rough = norm - 2 * scale * sum + centre_norm;
    if (rough >= FS_CANCELLED * norm) return rough;
    sum = 0;
  }
  int entry = 0;
  for (fs_long col = 0; col < cols; col++) {
    const bool is_stored = entry < row.count && col_at(row, entry) == col;
    const double gap = (is_stored ? scale * value_at(row, entry++, shifts) : 0) - centre[col];
    sum += gap * gap;
  }
  return sum;
}

// The last step by distance, with a thread to a row. `distances` is the result of `Statistic::Distances`.
FS_KERNEL settle_rows(FS_ASSIGN, Nullable distances) {
  Input shifts = (Input)shift_address, centre_norms = coefficients + count * cols;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int own = FS_THREAD; own < span.rows; own += FS_THREADS) {
      const fs_long index = span.first_row + own;
      const Row row = row_of(span, own, cols);
      double norm = factors[index], scale = 1;
      if (grouping == COSINE) {
        scale = 1 / sqrt(norm);
        norm = norm > 0 ? 1 : FS_NAN;
      }
      const fs_long group = groups[index];
      double distance = norm - 2 * scale * firsts[index] + centre_norms[group];
      // Differences are cheap for a dense row, so it may lose only two digits to the product.
      const bool is_direct = !span.offsets && grouping != COSINE && !(distance > norm / 128);
      if (is_direct) distance = distance_to(row, shifts, 1, norm, coefficients + group * cols, 0, cols);
      if (distance < FS_CANCELLED * norm && !(is_direct && distance == 0)) {
        distance = FS_INFINITY;
        for (int k = 0; k < count; k++) {
          const double found = distance_to(row, shifts, scale, norm, coefficients + k * cols, centre_norms[k], cols);
          if (found < distance) {
            distance = found;
            groups[index] = k;
          }
        }
      }
      factors[index] = weight_of(span, own) * scale;
      firsts[index] = weight_of(span, own) * distance;
      if (distances) ((Output)distances)[span.place + own] = distance;
    }
  }
}
