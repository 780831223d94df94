// Adds each row to the sums of its group, from what assign.cl has left. Each sum belongs to one thread, which
// takes the rows in order, so none needs an atomic.

#define FS_GROUPS \
  fs_long cols, fs_long count, fs_long grouping, Input coefficients, Nullable shift_address, Indices groups, Input factors

FS_FUNCTION int planes_of(fs_long grouping) { return grouping == LABEL_MOMENTS ? 4 : 1; }

// What an entry adds to a plane of its group.
FS_FUNCTION double term(double x, fs_long col, fs_long group, int plane, double factor, fs_long cols, fs_long count,
                        fs_long grouping, Input coefficients) {
  if (grouping != LABEL_MOMENTS) return factor * x;
  x -= coefficients[count + group * cols + col];
  return plane == 0 ? (factor > 0 ? 1 : 0) : plane == 1 ? factor : plane == 2 ? factor * x : factor * x * x;
}

// The planes of dense rows, or the tallies of any rows, as if those were 4 columns. A thread has one of
// `lanes` columns for some of the groups. Where groups are few, each has `replicas` that take the rows in
// turn, and each replica is a partial. Groups of threads are shares × planes × runs of columns × runs of cells.
FS_KERNEL group_sums(FS_SHARES, FS_GROUPS, Input firsts, Input seconds, fs_long is_tally, fs_long lanes,
                     fs_long replicas, Output partials) {
  FS_SHARED double cells[FS_CELLS];
  const int lane = FS_THREAD % (int)lanes, slot = FS_THREAD / (int)lanes, slots = FS_THREADS / (int)lanes;
  const int planes = is_tally ? 1 : planes_of(grouping), per_run = FS_CELLS / (int)lanes, copies = replicas;
  const fs_long wide = is_tally ? 4 : cols, strips = (wide + lanes - 1) / lanes;
  const fs_long runs = (count * replicas + per_run - 1) / per_run, share = FS_GROUP / runs / strips / planes;
  const int first_cell = FS_GROUP % runs * per_run, plane = FS_GROUP / runs / strips % planes;
  const fs_long col = FS_GROUP / runs % strips * lanes + lane;
  if (col >= wide) return;
  const double shift = shift_address && !is_tally ? ((Input)shift_address)[col] : 0;

  for (int at = FS_THREAD; at < FS_CELLS; at += FS_THREADS) cells[at] = 0;
  FS_EACH_SPAN(at, share) {
    const Span span = spans[at];
    _Pragma("unroll 4")
    for (int row = 0; row < span.rows; row++) {
      const fs_long index = span.first_row + row;
      const int group = FS_LOAD(groups + index), cell = group * copies + (row & (copies - 1)) - first_cell;
      if ((fs_uint)cell >= per_run || (cell & (slots - 1)) != slot) continue;
      double added;
      if (!is_tally) {
        const double x = FS_LOAD((Values)span.values + row * cols + col) - shift;
        added = term(x, col, group, plane, FS_LOAD(factors + index), cols, count, grouping, coefficients);
      } else if (col < 2) {
        added = col == 0 ? weight_of(span, row) : 1;
      } else {
        added = col == 2 ? firsts[index] : grouping == LABEL_SUMS ? seconds[index] : 0;
      }
      cells[cell * (int)lanes + lane] += added;
    }
  }
  for (int cell = slot; cell < per_run && first_cell + cell < count * replicas; cell += slots) {
    const fs_long group = (first_cell + cell) / copies, partial = share * copies + (first_cell + cell) % copies;
    partials[((partial * count + group) * planes + plane) * wide + col] = cells[cell * (int)lanes + lane];
  }
}

// The planes of sparse rows, with a thread to each piece of the column-ordered copy. The first `split` pieces are
// parts of longer columns, and add to their `parts`, which start as zeros.
FS_KERNEL group_columns(FS_GROUPS, Longs starts, Indices piece_cols, Indices rows, Values values, fs_long pieces,
                        fs_long split, Output parts, Output result) {
  const fs_long piece = FS_GROUP * FS_THREADS + FS_THREAD;
  if (piece >= pieces) return;
  const int planes = planes_of(grouping);
  const fs_long col = piece_cols[piece], stride = piece < split ? 1 : cols;
  const double shift = shift_address ? ((Input)shift_address)[col] : 0;
  Output sums = piece < split ? parts + piece * count * planes : result + col;
  for (fs_long at = starts[piece]; at < starts[piece + 1]; at++) {
    const fs_long row = FS_LOAD(rows + at), group = FS_LOAD(groups + row);
    const double x = FS_LOAD(values + at) - shift, factor = FS_LOAD(factors + row);
    for (int plane = 0; plane < planes; plane++) {
      sums[(group * planes + plane) * stride] += term(x, col, group, plane, factor, cols, count, grouping, coefficients);
    }
  }
}

// Adds up the parts of the split columns, with a thread to each of their `width` sums.
FS_KERNEL group_parts(Indices first_parts, Indices piece_cols, fs_long split_cols, fs_long cols, fs_long width,
                      Input parts, Output result) {
  const fs_long at = FS_GROUP * FS_THREADS + FS_THREAD, own = at / width, k = at % width;
  if (own >= split_cols) return;
  double sum = 0;
  for (fs_long part = first_parts[own]; part < first_parts[own + 1]; part++) sum += parts[part * width + k];
  result[k * cols + piece_cols[first_parts[own]]] += sum;
}
