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

typedef struct {
  fs_uint span, row;
} Place;

#define WORDS (FS_THREADS / 32)

// A stable sort of each share's rows by group, with a thread to each list. Groups of threads are shares × runs of lists.
FS_KERNEL order_rows(FS_SHARES, fs_long count, Indices groups, FS_GLOBAL fs_long* ends, FS_GLOBAL Place* order) {
  // The rows between a list's start and the start before it; and for each list, a bit to each row in hand.
  FS_SHARED fs_uint gaps[FS_THREADS], members[WORDS * FS_THREADS];
  const fs_long runs = (count + FS_THREADS - 1) / FS_THREADS, share = FS_GROUP / runs;
  const int first_group = FS_GROUP % runs * FS_THREADS;
  gaps[FS_THREAD] = 0;
  FS_UNROLL for (int word = 0; word < WORDS; word++) members[word * FS_THREADS + FS_THREAD] = 0;
  FS_BARRIER();
  FS_EACH_SPAN(at, share) {
    const Span span = spans[at];
    _Pragma("unroll 4")
    for (int row = FS_THREAD; row < span.rows; row += FS_THREADS) {
      const int after = max((int)FS_LOAD(groups + span.first_row + row) - first_group + 1, 0);
      if (after < FS_THREADS) FS_INCREMENT(gaps + after);
    }
  }
  FS_BARRIER();
  fs_long next = spans[shares[share]].first_row;
  for (int list = 0; list <= FS_THREAD; list++) next += gaps[list];

  FS_EACH_SPAN(at, share) {
    const Span span = spans[at];
    for (int first = 0; first < span.rows; first += FS_THREADS) {
      const int row = first + FS_THREAD;
      const fs_uint list = row < span.rows ? FS_LOAD(groups + span.first_row + row) - first_group : FS_THREADS;
      if (list < FS_THREADS) FS_SET_BITS(members + FS_THREAD / 32 * FS_THREADS + list, 0x80000000u >> FS_THREAD % 32);
      FS_BARRIER();
      for (int word = 0; word < WORDS; word++) {
        for (fs_uint bits = members[word * FS_THREADS + FS_THREAD]; bits; bits ^= 0x80000000u >> FS_LEADING_ZEROS(bits)) {
          const Place place = {(fs_uint)at, (fs_uint)(first + 32 * word + FS_LEADING_ZEROS(bits))};
          order[next++] = place;
        }
        members[word * FS_THREADS + FS_THREAD] = 0;
      }
      FS_BARRIER();
    }
  }
  if (first_group + FS_THREAD < count) ends[share * count + first_group + FS_THREAD] = next;
}

#define FS_LISTS \
  FS_GLOBAL const Span *spans, fs_long lists, Longs ends, FS_GLOBAL const Place *order, Output partials

// A thread has one of the four tallies of one list.
FS_KERNEL group_tallies(FS_GROUPS, FS_LISTS, Input firsts, Input seconds) {
  const fs_long own = FS_GROUP * FS_THREADS + FS_THREAD, list = own / 4, tally = own % 4;
  if (list >= lists) return;
  const fs_long end = ends[list];
  double sum = 0;
  _Pragma("unroll 4")
  for (fs_long at = list ? ends[list - 1] : 0; at < end; at++) {
    const Place place = order[at];
    const fs_long first_row = spans[place.span].first_row;
    Input column = tally == 0 ? (Input)spans[place.span].weights : (tally == 2 ? firsts : seconds) + first_row;
    sum += tally == 1 || !column ? 1 : FS_LOAD(column + place.row);
  }
  partials[own] = tally == 3 && grouping != LABEL_SUMS ? 0 : sum;
}

// Rows that a thread loads before it adds the first.
#define AHEAD 4

// The planes of dense rows. A thread has one column of one list.
FS_KERNEL group_sums(FS_GROUPS, FS_LISTS) {
  const fs_long own = FS_GROUP * FS_THREADS + FS_THREAD, list = own / cols, col = own % cols, group = list % count;
  if (list >= lists) return;
  const int planes = planes_of(grouping);
  const double shift = shift_address ? ((Input)shift_address)[col] : 0;
  const fs_long end = ends[list];
  double sums[4] = {0, 0, 0, 0};
  for (fs_long at = list ? ends[list - 1] : 0; at < end; at += AHEAD) {
    double x[AHEAD], factor[AHEAD];
    FS_UNROLL for (int i = 0; i < AHEAD; i++) {
      const Place place = order[at + i < end ? at + i : at];
      x[i] = FS_LOAD((Values)spans[place.span].values + place.row * cols + col);
      factor[i] = FS_LOAD(factors + spans[place.span].first_row + place.row);
    }
    FS_UNROLL for (int plane = 0; plane < 4; plane++) {
      if (plane >= planes) break;
      FS_UNROLL for (int i = 0; i < AHEAD; i++) {
        const double added = term(x[i] - shift, col, group, plane, factor[i], cols, count, grouping, coefficients);
        sums[plane] += at + i < end ? added : 0;
      }
    }
  }
  FS_UNROLL for (int plane = 0; plane < 4; plane++) {
    if (plane < planes) partials[(list * planes + plane) * cols + col] = sums[plane];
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
