// to[split] = A·B over that split's share of the inner index, or += with `adds`. `to` is packed; A and B have any steps.
// Groups are tiles × splits.

#define TILE 64
#define DOWN 2
#define ACROSS 8
#define STEP 16
#define PITCH (TILE + 4)
#define LOADS (TILE * STEP / FS_THREADS)
#define ROW_OF(i) FS_TILE_ROW(DOWN, i)
#define COL_OF(j) FS_TILE_COL(ACROSS, j)
#define LEFT(row, step) left[(step) * PITCH + (row)]
#define RIGHT(col, step) right[(step) * PITCH + (col)]

// Neighbouring threads take neighbours in memory, whichever index that is.
#define LINE_OF(at, inner_step) ((inner_step) == 1 ? (at) / STEP : (at) % TILE)
#define INNER_OF(at, inner_step) ((inner_step) == 1 ? (at) % STEP : (at) / TILE)

FS_FUNCTION void load_strip(double* loaded, Input x, fs_long line_step, fs_long inner_step, fs_long lines, fs_long inners) {
  FS_UNROLL for (int i = 0; i < LOADS; i++) {
    const int at = i * FS_THREADS + FS_THREAD, line = LINE_OF(at, inner_step), inner = INNER_OF(at, inner_step);
    loaded[i] = line < lines && inner < inners ? FS_LOAD(x + line * line_step + inner * inner_step) : 0;
  }
}

FS_KERNEL product(fs_long rows, fs_long cols, fs_long inner, fs_long splits, fs_long adds, Output to, Input a,
                  fs_long a_row, fs_long a_col, Input b, fs_long b_row, fs_long b_col) {
  FS_SHARED double left[STEP * PITCH], right[STEP * PITCH];
  const fs_long split = FS_GROUP % splits, across = (cols + TILE - 1) / TILE;
  const fs_long first_row = FS_GROUP / splits / across * TILE, first_col = FS_GROUP / splits % across * TILE;
  const fs_long begin = inner * split / splits, end = inner * (split + 1) / splits;
  a += first_row * a_row + begin * a_col;
  b += first_col * b_col + begin * b_row;

  double sums[DOWN][ACROSS] = {{0}}, next_left[LOADS], next_right[LOADS];
  load_strip(next_left, a, a_row, a_col, rows - first_row, end - begin);
  load_strip(next_right, b, b_col, b_row, cols - first_col, end - begin);
  for (fs_long first = begin; first < end; first += STEP) {
    FS_UNROLL for (int i = 0; i < LOADS; i++) {
      const int at = i * FS_THREADS + FS_THREAD;
      LEFT(LINE_OF(at, a_col), INNER_OF(at, a_col)) = next_left[i];
      RIGHT(LINE_OF(at, b_row), INNER_OF(at, b_row)) = next_right[i];
    }
    FS_BARRIER();
    a += STEP * a_col;
    b += STEP * b_row;
    load_strip(next_left, a, a_row, a_col, rows - first_row, end - first - STEP);
    load_strip(next_right, b, b_col, b_row, cols - first_col, end - first - STEP);
#ifdef FS_MMA
    FS_ADD_TENSOR_PRODUCTS(sums, DOWN, ACROSS, STEP, LEFT, RIGHT)
#else
    FS_ADD_PRODUCTS(sums, DOWN, ACROSS, STEP, ROW_OF, COL_OF, LEFT, RIGHT)
#endif
    FS_BARRIER();
  }

  FS_UNROLL for (int i = 0; i < DOWN; i++) {
    const fs_long row = first_row + ROW_OF(i);
    Output line = to + (split * rows + row) * cols + first_col;
    FS_UNROLL for (int j = 0; j < ACROSS; j++) {
      if (row < rows && first_col + COL_OF(j) < cols) line[COL_OF(j)] = sums[i][j] + (adds ? line[COL_OF(j)] : 0);
    }
  }
}
