// A formula over a tile. algebra/formulas.rs writes FS_OPERANDS, the further parameters, and FS_VALUE(value, row, col).
// Groups are `down` × `across`, and `lanes` threads of a group lie along a row.

// As `Unary` and `Binary` in crates/core. The rest have C's names.
FS_FUNCTION double fs_negative(double x) { return -x; }
FS_FUNCTION double fs_sign(double x) { return x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x; }
#define fs_abs fabs
#define fs_sqrt sqrt
#define fs_exp exp
#define fs_expm1 expm1
#define fs_log log
#define fs_log1p log1p
#define fs_sin sin
#define fs_cos cos
#define fs_tanh tanh
#define fs_floor floor
#define fs_ceil ceil
#define fs_power pow
FS_FUNCTION double fs_add(double a, double b) { return a + b; }
FS_FUNCTION double fs_subtract(double a, double b) { return a - b; }
#define fs_multiply FS_ROUNDED_PRODUCT
FS_FUNCTION double fs_divide(double a, double b) { return a / b; }
FS_FUNCTION double fs_minimum(double a, double b) { return a < b || a != a ? a : b; }
FS_FUNCTION double fs_maximum(double a, double b) { return a > b || a != a ? a : b; }
FS_FUNCTION double fs_less(double a, double b) { return a < b ? 1 : 0; }
FS_FUNCTION double fs_less_equal(double a, double b) { return a <= b ? 1 : 0; }
FS_FUNCTION double fs_equal(double a, double b) { return a == b ? 1 : 0; }
FS_FUNCTION double fs_not_equal(double a, double b) { return a != b ? 1 : 0; }

// Entries whose loads are in flight together.
#define AHEAD 4

// The result over the threads that are a multiple of `nearest` apart, within each run of `run`. The first ones get it.
#ifdef FS_COMBINE
FS_FUNCTION double combine_threads(double value, int nearest, int run, FS_LOCAL double* scratch) {
  for (int distance = run / 2; distance >= nearest; distance /= 2) {
    FS_BARRIER();
    scratch[FS_THREAD] = value;
    FS_BARRIER();
    if ((FS_THREAD & (run - 1)) < distance) value = FS_COMBINE(value, scratch[FS_THREAD + distance]);
  }
  return value;
}
#endif

// A fold leaves `to` with a line of results for each group along the folded axes, and with `adds` combines them with it.
FS_KERNEL sweep(fs_long rows, fs_long cols, fs_long lanes, fs_long down, fs_long across, fs_long adds, Output to,
                fs_long to_row, fs_long to_col FS_OPERANDS) {
  const int slots = FS_THREADS / (int)lanes, slot = FS_THREAD / (int)lanes, lane = FS_THREAD % (int)lanes;
  const fs_long group_row = FS_GROUP / across, group_col = FS_GROUP % across;
  const fs_long row_step = down * slots, col_step = across * lanes;
#ifndef FS_COMBINE
  for (fs_long row = group_row * slots + slot; row < rows; row += row_step) {
    fs_long col = group_col * lanes + lane;
    for (; col + (AHEAD - 1) * col_step < cols; col += AHEAD * col_step) {
      double values[AHEAD];
      FS_UNROLL for (int i = 0; i < AHEAD; i++) FS_VALUE(values[i], row, (col + i * col_step));
      FS_UNROLL for (int i = 0; i < AHEAD; i++) to[row * to_row + (col + i * col_step) * to_col] = values[i];
    }
    for (; col < cols; col += col_step) FS_VALUE(to[row * to_row + col * to_col], row, col);
  }
#else
  FS_SHARED double scratch[FS_THREADS];
#define STORE(at) to[at] = adds ? FS_COMBINE(to[at], total) : total
  double total = FS_IDENTITY, value;
#if FS_KEEPS_COLS
  for (fs_long first = group_col * lanes; first < cols; first += col_step) {
    const fs_long col = first + lane;
    total = FS_IDENTITY;
    _Pragma("unroll 4")
    for (fs_long row = col < cols ? group_row * slots + slot : rows; row < rows; row += row_step) {
      FS_VALUE(value, row, col);
      total = FS_COMBINE(total, value);
    }
    total = combine_threads(total, lanes, FS_THREADS, scratch);
    if (slot == 0 && col < cols) STORE(group_row * cols + col);
  }
#else
  for (fs_long first = group_row * slots; first < rows; first += row_step) {
    const fs_long row = first + slot;
    fs_long col = row < rows ? group_col * lanes + lane : cols;
    for (; col + (AHEAD - 1) * col_step < cols; col += AHEAD * col_step) {
      double values[AHEAD];
      FS_UNROLL for (int i = 0; i < AHEAD; i++) FS_VALUE(values[i], row, (col + i * col_step));
      FS_UNROLL for (int i = 0; i < AHEAD; i++) total = FS_COMBINE(total, values[i]);
    }
    for (; col < cols; col += col_step) {
      FS_VALUE(value, row, col);
      total = FS_COMBINE(total, value);
    }
#if FS_KEEPS_ROWS
    total = combine_threads(total, 1, lanes, scratch);
    if (lane == 0 && row < rows) STORE(group_col * rows + row);
    total = FS_IDENTITY;
#endif
  }
#if !FS_KEEPS_ROWS
  total = combine_threads(total, 1, FS_THREADS, scratch);
  if (FS_THREAD == 0) STORE(FS_GROUP);
#endif
#endif
#endif
}
