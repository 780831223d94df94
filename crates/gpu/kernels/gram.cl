// partials[split] += ZᵀZ over that split's share of the rows, for the tiles on and below the diagonal.
// Z is rows × side. Groups are tiles × splits. A thread has DOWN × ACROSS sums.

#define TILE (16 * FS_REACH)
#if defined(FS_MMA) && FS_REACH > 2
#define TENSORS
#define DOWN (FS_REACH / 2)
#define ACROSS (2 * FS_REACH)
#define ROW_OF(i) FS_TILE_ROW(DOWN, i)
#define COL_OF(j) FS_TILE_COL(ACROSS, j)
// Rows staged at a time, and a padding that spreads their readers over the banks.
#define STEP 16
#define PITCH (TILE + 4)
#else
#define DOWN FS_REACH
#define ACROSS FS_REACH
#define ROW_OF(i) (16 * (i) + FS_THREAD / 16)
#define COL_OF(j) (16 * (j) + FS_THREAD % 16)
#define STEP (FS_REACH == 8 ? 8 : 64 / FS_REACH)
#define PITCH TILE
#endif
#define LINES (FS_THREADS / TILE)
#define LOADS (STEP / LINES)

FS_FUNCTION void load_strip(double* loaded, Input z, int first, int end, int side, int first_col) {
  const int row = first + FS_THREAD / TILE, col = first_col + FS_THREAD % TILE, rows = col < side ? end - row : 0;
  z += (fs_long)row * side + col;
  // The branch also keeps a compiler from moving the loads among the stores before them, which would then wait.
  if (first + STEP <= end) {
    FS_UNROLL for (int i = 0; i < LOADS; i++) loaded[i] = rows ? FS_LOAD(z + i * LINES * side) : 0;
    return;
  }
  FS_UNROLL for (int i = 0; i < LOADS; i++) loaded[i] = i * LINES < rows ? FS_LOAD(z + i * LINES * side) : 0;
}

#define LEFT(row, step) left[(step) * PITCH + (row)]
#define RIGHT(col, step) right[(step) * PITCH + (col)]

FS_KERNEL gram(Input z, fs_long rows, fs_long side, fs_long splits, Output partials) {
  FS_SHARED double left[STEP * PITCH], right[STEP * PITCH];
  const int split = FS_GROUP % splits, staged = FS_THREAD / TILE * PITCH + FS_THREAD % TILE;
  const int begin = rows * split / splits, end = rows * (split + 1) / splits;
  int down = 0, across = FS_GROUP / splits;
  while (across > down) across -= ++down;

  double sums[DOWN][ACROSS] = {{0}}, next_left[LOADS], next_right[LOADS];
  load_strip(next_left, z, begin, end, side, down * TILE);
  load_strip(next_right, z, begin, end, side, across * TILE);
  for (int first = begin; first < end; first += STEP) {
    FS_UNROLL for (int i = 0; i < LOADS; i++) {
      left[staged + i * LINES * PITCH] = next_left[i];
      right[staged + i * LINES * PITCH] = next_right[i];
    }
    FS_BARRIER();
    load_strip(next_left, z, first + STEP, end, side, down * TILE);
    load_strip(next_right, z, first + STEP, end, side, across * TILE);
#ifdef TENSORS
    FS_ADD_TENSOR_PRODUCTS(sums, DOWN, ACROSS, STEP, LEFT, RIGHT)
#else
    FS_ADD_PRODUCTS(sums, DOWN, ACROSS, STEP, ROW_OF, COL_OF, LEFT, RIGHT)
#endif
    FS_BARRIER();
  }

  FS_UNROLL for (int i = 0; i < DOWN; i++) {
    const int row = down * TILE + ROW_OF(i), cols = row < side ? side - across * TILE : 0;
    Output line = partials + (split * side + row) * side + across * TILE;
    // The loads go first, or each would wait for the store before it.
    FS_UNROLL for (int j = 0; j < ACROSS; j++) sums[i][j] += COL_OF(j) < cols ? line[COL_OF(j)] : 0;
    FS_UNROLL for (int j = 0; j < ACROSS; j++) {
      if (COL_OF(j) < cols) line[COL_OF(j)] = sums[i][j];
    }
  }
}
