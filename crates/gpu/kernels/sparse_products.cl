// X·B over CSR rows, and Xᵀ·R over their column-ordered copy: no sum needs an atomic.
// A group works on FS_WIDTH of the `width` classes or moments.

// Entries that a thread loads before it uses the first.
#define BATCH 4

// Adds up entries `lane`, lane + lanes, … of `count`, each with the factors that its index selects.
// `shifts` are selected by the index too, and `shift` applies to all.
FS_FUNCTION void add_entries(double* sums, Indices indices, Values values, int count, int lane, int lanes,
                             Input factors, fs_long width, fs_long classes, Input shifts, double shift) {
  const fs_long stride = FS_MOMENTS || FS_WIDTH == 1 ? 1 : width;
  _Pragma("unroll 1")
  for (int at = lane; at < count; at += BATCH * lanes) {
    fs_uint index[BATCH];
    double value[BATCH];
    FS_UNROLL for (int i = 0; i < BATCH; i++) {
      const bool present = at + i * lanes < count;
      index[i] = present ? FS_LOAD(indices + at + i * lanes) : 0;
      value[i] = present ? FS_LOAD(values + at + i * lanes) - shift : 0;
    }
    if (shifts) {
      FS_UNROLL for (int i = 0; i < BATCH; i++) {
        if (at + i * lanes < count) value[i] -= FS_LOAD(shifts + index[i]);
      }
    }
    FS_UNROLL for (int i = 0; i < BATCH; i++) {
      if (at + i * lanes < count) add_entry(sums, value[i], factors + index[i] * stride, classes);
    }
  }
}

#if FS_MOMENTS
// Lines the blocks' weights up by row number.
FS_KERNEL row_weights(FS_SHARES, Output weights) {
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int row = FS_THREAD; row < span.rows; row += FS_THREADS) {
      weights[span.first_row + row] = weight_of(span, row);
    }
  }
}
#else
// margins[row·width + k] = x·βₖ, with `lanes` threads to a row. Groups are shares × class runs.
FS_KERNEL sparse_margins(FS_SHARES, fs_long width, fs_long lanes, Input coefficients, Nullable shift_address,
                         Output margins) {
  Input shifts = (Input)shift_address;
  FS_SHARED double scratch[FS_THREADS];
  const fs_long runs = class_runs(width), k0 = FS_GROUP % runs * FS_WIDTH;
  const int lane = FS_THREAD % (int)lanes, slot = FS_THREAD / (int)lanes, slots = FS_THREADS / (int)lanes;
  FS_EACH_SPAN(at, FS_GROUP / runs) {
    const Span span = spans[at];
    // A row's offsets are loaded one step ahead. Rows past the end are empty.
    Longs offsets = (Longs)span.offsets;
    const int rows = span.rows;
    fs_long start = FS_LOAD(offsets + min(slot, rows)), end = FS_LOAD(offsets + min(slot + 1, rows));
    for (int first = 0; first < rows; first += slots) {
      const int row = first + slot, count = end - start;
      Indices indices = (Indices)span.indices + start;
      Values values = (Values)span.values + start;
      start = FS_LOAD(offsets + min(row + slots, rows));
      end = FS_LOAD(offsets + min(row + slots + 1, rows));
      double sums[FS_WIDTH] = {0};
      add_entries(sums, indices, values, count, lane, lanes, coefficients + k0, width, width - k0, shifts, 0);
      FS_UNROLL for (int k = 0; k < FS_WIDTH; k++) {
        const double sum = sum_lanes(sums[k], lanes, scratch);
        if (lane == 0 && row < span.rows && k0 + k < width) {
          margins[(span.first_row + row) * width + k0 + k] = sum;
        }
      }
    }
  }
}
#endif

// Pieces of columns with about the same length, for one group: `Bundle` in pieces.rs.
typedef struct {
  fs_uint first_piece, pieces, lanes;
} Bundle;

// Adds each piece to its column of `result`; the first `split` pieces are parts of longer columns
// and replace their `parts`. Groups are bundles × class runs.
FS_KERNEL sparse_columns(FS_GLOBAL const Bundle* bundles, Longs starts, Indices piece_cols, Indices rows,
                         Values values, fs_long split, fs_long width, Input factors, Nullable shift_address, Output parts,
                         Output result) {
  Input shifts = (Input)shift_address;
  FS_SHARED double scratch[FS_THREADS];
  const fs_long runs = class_runs(width), k0 = FS_GROUP % runs * FS_WIDTH;
  const Bundle bundle = bundles[FS_GROUP / runs];
  const int lanes = bundle.lanes, lane = FS_THREAD % lanes;
  const bool present = FS_THREAD / lanes < bundle.pieces;
  const fs_long piece = bundle.first_piece + FS_THREAD / lanes, col = present ? piece_cols[piece] : 0;
  double sums[FS_WIDTH] = {0};
  if (present) {
    const fs_long start = starts[piece];
    add_entries(sums, rows + start, values + start, starts[piece + 1] - start, lane, lanes, factors + k0, width,
                width - k0, (Input)0, shifts ? shifts[col] : 0);
  }
  Output target = piece < split ? parts + piece * width : result + col * width;
  FS_UNROLL for (int k = 0; k < FS_WIDTH; k++) {
    const double sum = sum_lanes(sums[k], lanes, scratch);
    if (present && lane == 0 && k0 + k < width) target[k0 + k] = piece < split ? sum : target[k0 + k] + sum;
  }
}

// Adds up the parts of a split column: first_parts[c] up to first_parts[c + 1]. Groups are columns × classes.
FS_KERNEL join_parts(Indices first_parts, Indices piece_cols, fs_long width, Input parts, Output result) {
  FS_SHARED double scratch[FS_THREADS];
  const fs_long k = FS_GROUP % width, first = first_parts[FS_GROUP / width], end = first_parts[FS_GROUP / width + 1];
  double sum = 0;
  for (fs_long part = first + FS_THREAD; part < end; part += FS_THREADS) sum += parts[part * width + k];
  sum = sum_lanes(sum, FS_THREADS, scratch);
  if (FS_THREAD == 0) result[piece_cols[first] * width + k] += sum;
}
