// Work on sparse tiles. Each sum belongs to one thread at a time, so none needs an atomic.

// `Sparse` in crates/core.
#define FS_SPARSE(x) \
  Longs x##_offsets, Indices x##_indices, Input x##_values, fs_long x##_first, fs_long x##_cols, fs_long x##_is_cut

FS_FUNCTION fs_long first_from(Indices indices, fs_long low, fs_long high, fs_long col) {
  while (low < high) {
    const fs_long middle = (low + high) / 2;
    if (FS_LOAD(indices + middle) < col) low = middle + 1; else high = middle;
  }
  return low;
}

// Declares x_begin and x_end, the entries of a row that count.
#define FS_ENTRIES(x, row)                                                     \
  fs_long x##_begin = x##_offsets[row], x##_end = x##_offsets[(row) + 1];      \
  if (x##_is_cut) {                                                            \
    x##_begin = first_from(x##_indices, x##_begin, x##_end, x##_first);        \
    x##_end = first_from(x##_indices, x##_begin, x##_end, x##_first + x##_cols); \
  }
#define FS_COL(x, at) (FS_LOAD(x##_indices + (at)) - x##_first)

// `lanes` threads share a row.
FS_KERNEL scatter(fs_long rows, fs_long lanes, FS_SPARSE(a), Output to, fs_long to_row, fs_long to_col) {
  const fs_long own = FS_GROUP * FS_THREADS + FS_THREAD, row = own / lanes;
  if (row >= rows) return;
  FS_ENTRIES(a, row)
  for (fs_long at = a_begin + own % lanes; at < a_end; at += lanes) to[row * to_row + FS_COL(a, at) * to_col] = a_values[at];
}

// `lanes` threads share each sum of `to`.
FS_KERNEL sparse_by_dense(fs_long rows, fs_long lanes, FS_SPARSE(a), Output to, fs_long cols, Input b, fs_long b_row) {
  FS_SHARED double scratch[FS_THREADS];
  const fs_long own = FS_GROUP * FS_THREADS + FS_THREAD, place = own / lanes, row = place / cols, col = place % cols;
  double sum = 0;
  if (row < rows) {
    FS_ENTRIES(a, row)
    _Pragma("unroll 4")
    for (fs_long at = a_begin + own % lanes; at < a_end; at += lanes) {
      sum += FS_LOAD(a_values + at) * FS_LOAD(b + FS_COL(a, at) * b_row + col);
    }
  }
  sum = sum_lanes(sum, lanes, scratch);
  if (row < rows && own % lanes == 0) to[place] += sum;
}

// A group has a row of A, and adds the rows of B that it names in turn.
FS_KERNEL sparse_by_sparse(FS_SPARSE(a), FS_SPARSE(b), Output to) {
  FS_ENTRIES(a, FS_GROUP)
  to += FS_GROUP * b_cols;
  for (fs_long at = a_begin; at < a_end; at++) {
    FS_ENTRIES(b, FS_COL(a, at))
    const double factor = FS_LOAD(a_values + at);
    for (fs_long entry = b_begin + FS_THREAD; entry < b_end; entry += FS_THREADS) {
      to[FS_COL(b, entry)] += factor * FS_LOAD(b_values + entry);
    }
    FS_BARRIER();
  }
}
