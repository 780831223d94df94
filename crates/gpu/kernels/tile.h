// Products of staged strips, whose sums stay in registers. A thread has `down` × `across` sums of the group's tile.

// The layout that FS_MMA needs: each of 4 × 2 runs of 32 threads has a quarter of the rows and half of the columns.
// A thread's rows are 8 apart, and so are its pairs of columns.
#define FS_QUAD (FS_THREAD / 4 % 8)
#define FS_IN_QUAD (FS_THREAD % 4)
#define FS_TILE_ROW(down, i) (FS_THREAD / 64 * 8 * (down) + 8 * (i) + FS_QUAD)
#define FS_TILE_HALF(across) (FS_THREAD / 32 % 2 * 4 * (across))
#define FS_TILE_COL(across, j) (FS_TILE_HALF(across) + (j) / 2 * 8 + 2 * FS_IN_QUAD + (j) % 2)

// sums[i][j] += Σ LEFT(ROW_OF(i), step) · RIGHT(COL_OF(j), step), in any layout.
#define FS_ADD_PRODUCTS(sums, down, across, steps, ROW_OF, COL_OF, LEFT, RIGHT) \
  _Pragma("unroll 4") for (int step = 0; step < (steps); step++) {              \
    double a[down];                                                             \
    FS_UNROLL for (int i = 0; i < (down); i++) a[i] = LEFT(ROW_OF(i), step);    \
    FS_UNROLL for (int j = 0; j < (across); j++) {                              \
      const double b = RIGHT(COL_OF(j), step);                                  \
      FS_UNROLL for (int i = 0; i < (down); i++) sums[i][j] += a[i] * b;        \
    }                                                                           \
  }

// The same on the tensor cores, in their layout.
#define FS_ADD_TENSOR_PRODUCTS(sums, down, across, steps, LEFT, RIGHT)                                       \
  FS_UNROLL for (int step = 0; step < (steps); step += 4) {                                                  \
    double a[down];                                                                                          \
    FS_UNROLL for (int i = 0; i < (down); i++) a[i] = LEFT(FS_TILE_ROW(down, i), step + FS_IN_QUAD);         \
    FS_UNROLL for (int j = 0; j < (across); j += 2) {                                                        \
      const double b = RIGHT(FS_TILE_HALF(across) + 4 * j + FS_QUAD, step + FS_IN_QUAD);                     \
      FS_UNROLL for (int i = 0; i < (down); i += 2) FS_MMA(sums[i] + j, sums[i + 1] + j, a[i], a[i + 1], b); \
    }                                                                                                        \
  }
