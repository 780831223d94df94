// partials[split] += ZᵀZ over that split's share of the rows, for the tiles on and below the diagonal.
// Z is rows × side. Groups are tiles × splits. Each of 16 × 16 threads has FS_REACH² sums, 16 apart.

#define TILE (16 * FS_REACH)
// Rows staged at a time.
#define STEP (FS_REACH == 8 ? 8 : 64 / FS_REACH)
#define LOADS (STEP * TILE / FS_THREADS)

FS_FUNCTION void load_strip(double* loaded, Input z, int first, int end, int side, int first_col) {
  FS_UNROLL for (int i = 0; i < LOADS; i++) {
    const int at = i * FS_THREADS + FS_THREAD, row = first + at / TILE, col = first_col + at % TILE;
    loaded[i] = row < end && col < side ? FS_LOAD(z + (fs_long)row * side + col) : 0;
  }
}

FS_KERNEL gram(Input z, fs_long rows, fs_long side, fs_long splits, Output partials) {
  FS_SHARED double left[STEP * TILE], right[STEP * TILE];
  const int split = FS_GROUP % splits, y = FS_THREAD / 16, x = FS_THREAD % 16;
  const int begin = rows * split / splits, end = rows * (split + 1) / splits;
  int down = 0, across = FS_GROUP / splits;
  while (across > down) across -= ++down;

  double sums[FS_REACH][FS_REACH] = {{0}}, next_left[LOADS], next_right[LOADS];
  load_strip(next_left, z, begin, end, side, down * TILE);
  load_strip(next_right, z, begin, end, side, across * TILE);
  for (int first = begin; first < end; first += STEP) {
    FS_UNROLL for (int i = 0; i < LOADS; i++) {
      left[i * FS_THREADS + FS_THREAD] = next_left[i];
      right[i * FS_THREADS + FS_THREAD] = next_right[i];
    }
    FS_BARRIER();
    load_strip(next_left, z, first + STEP, end, side, down * TILE);
    load_strip(next_right, z, first + STEP, end, side, across * TILE);
    _Pragma("unroll 4")
    for (int row = 0; row < STEP; row++) {
      double b[FS_REACH];
      FS_UNROLL for (int j = 0; j < FS_REACH; j++) b[j] = right[row * TILE + 16 * j + x];
      FS_UNROLL for (int i = 0; i < FS_REACH; i++) {
        const double a = left[row * TILE + 16 * i + y];
        FS_UNROLL for (int j = 0; j < FS_REACH; j++) sums[i][j] += a * b[j];
      }
    }
    FS_BARRIER();
  }

  FS_UNROLL for (int i = 0; i < FS_REACH; i++) {
    FS_UNROLL for (int j = 0; j < FS_REACH; j++) {
      const int row = down * TILE + 16 * i + y, col = across * TILE + 16 * j + x;
      if (row < side && col < side) partials[(split * side + row) * side + col] += sums[i][j];
    }
  }
}
