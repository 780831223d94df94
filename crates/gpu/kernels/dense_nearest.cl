// groups[row] = the first centre with the largest score x·c − ‖c‖²/2, or x·c for the cosine; `norms` get ‖x‖², and
// `products` that x·c. The scores of a tile stay in registers. A thread has 4 rows and FS_REACH pairs of centres.

#define ROWS 128
#define CENTRES (16 * FS_REACH)
#define OWN (2 * FS_REACH)
// Columns staged at a time, and a padding that spreads their readers over the banks.
#ifdef FS_MMA
#define STEP 16
#define PITCH (STEP + 4)
#else
#define STEP 8
#define PITCH (STEP + 1)
#endif
#define LINES (FS_THREADS / STEP)
#define ROW_LOADS (ROWS / LINES)
#define CENTRE_LOADS ((CENTRES + LINES - 1) / LINES)

#define ROW_OF(i) FS_TILE_ROW(4, i)
#define CENTRE_OF(j) FS_TILE_COL(OWN, j)
#define LEFT(row, step) left[(row) * PITCH + (step)]
#define RIGHT(centre, step) right[(centre) * PITCH + (step)]

typedef struct {
  Real x[ROW_LOADS];
  double c[CENTRE_LOADS], shift;
} Strip;

// Nothing here waits for a load, so all of them overlap the products of the strip before.
FS_FUNCTION void load_strip(Strip* strip, Values x, int rows, Input centres, int count, int cols, int first_col,
                            Input shifts) {
  const int col = first_col + FS_THREAD % STEP, line = FS_THREAD / STEP;
  const fs_long stride = (fs_long)cols * LINES;
  strip->shift = shifts && col < cols ? FS_LOAD(shifts + col) : 0;
  x += (fs_long)line * cols + col;
  centres += (fs_long)line * cols + col;
  // Most strips are whole, and the tensor cores idle while bounds are checked.
  if (rows >= ROWS && count >= CENTRE_LOADS * LINES && first_col + STEP <= cols) {
    FS_UNROLL for (int i = 0; i < ROW_LOADS; i++) strip->x[i] = FS_LOAD(x + i * stride);
    FS_UNROLL for (int i = 0; i < CENTRE_LOADS; i++) strip->c[i] = FS_LOAD(centres + i * stride);
    return;
  }
  rows = col < cols ? rows - line : 0;
  count = col < cols ? count - line : 0;
  FS_UNROLL for (int i = 0; i < ROW_LOADS; i++) strip->x[i] = i * LINES < rows ? FS_LOAD(x + i * stride) : 0;
  FS_UNROLL for (int i = 0; i < CENTRE_LOADS; i++) strip->c[i] = i * LINES < count ? FS_LOAD(centres + i * stride) : 0;
}

FS_KERNEL dense_nearest(FS_SHARES, fs_long long_cols, fs_long long_count, fs_long is_cosine, Input coefficients,
                        Nullable shift_address, FS_GLOBAL fs_uint* groups, Output norms, Output products) {
  Input shifts = (Input)shift_address, squares = coefficients + long_count * long_cols;
  FS_SHARED double left[ROWS * PITCH], right[CENTRE_LOADS * LINES * PITCH];
  FS_SHARED int owners[8 * ROWS];
  const int cols = long_cols, count = long_count, staged = FS_THREAD / STEP * PITCH + FS_THREAD % STEP;
  const double share = is_cosine ? 0 : -0.5;
  FS_EACH_SPAN(at, FS_GROUP) {
    const int rows = spans[at].rows;
    for (int first = 0; first < rows; first += ROWS) {
      Values values = (Values)spans[at].values + first * long_cols;
      // Two threads share a row's norm.
      double best[4], norm = 0;
      int winners[4];
      FS_UNROLL for (int i = 0; i < 4; i++) {
        best[i] = -FS_INFINITY;
        winners[i] = 0;
      }
      for (int k0 = 0; k0 < count; k0 += CENTRES) {
        Input centres = coefficients + k0 * long_cols;
        Strip next;
        load_strip(&next, values, rows - first, centres, count - k0, cols, 0, shifts);
        double scores[4][OWN];
        FS_UNROLL for (int j = 0; j < OWN; j++) {
          const int k = k0 + CENTRE_OF(j);
          const double square = FS_LOAD(squares + min(k, count - 1));
          FS_UNROLL for (int i = 0; i < 4; i++) scores[i][j] = k < count ? share * square : -FS_INFINITY;
        }
        for (int col = 0; col < cols; col += STEP) {
          FS_UNROLL for (int i = 0; i < ROW_LOADS; i++) left[staged + i * LINES * PITCH] = next.x[i] - next.shift;
          FS_UNROLL for (int i = 0; i < CENTRE_LOADS; i++) right[staged + i * LINES * PITCH] = next.c[i];
          FS_BARRIER();
          load_strip(&next, values, rows - first, centres, count - k0, cols, col + STEP, shifts);
          if (k0 == 0) {
            FS_LOCAL const double* x = left + FS_THREAD / 2 * PITCH + FS_THREAD % 2;
            FS_UNROLL for (int i = 0; i < STEP; i += 2) norm += x[i] * x[i];
          }
#ifdef FS_MMA
          FS_ADD_TENSOR_PRODUCTS(scores, 4, OWN, STEP, LEFT, RIGHT)
#else
          FS_ADD_PRODUCTS(scores, 4, OWN, STEP, ROW_OF, CENTRE_OF, LEFT, RIGHT)
#endif
          FS_BARRIER();
        }
        FS_UNROLL for (int i = 0; i < 4; i++) {
          int own = -1;
          FS_UNROLL for (int j = 0; j < OWN; j++) {
            const bool wins = scores[i][j] > best[i];
            own = wins ? j : own;
            best[i] = wins ? scores[i][j] : best[i];
          }
          winners[i] = own < 0 ? winners[i] : k0 + CENTRE_OF(own);
        }
      }
      // The 8 threads of a row hand their winners to one.
      FS_UNROLL for (int i = 0; i < 4; i++) {
        const int place = (FS_THREAD / 32 % 2 * 4 + FS_IN_QUAD) * ROWS + ROW_OF(i);
        left[place] = best[i];
        owners[place] = winners[i];
      }
      right[FS_THREAD] = norm;
      FS_BARRIER();
      if (FS_THREAD < min(ROWS, rows - first)) {
        double top = left[FS_THREAD];
        int winner = owners[FS_THREAD];
        FS_UNROLL for (int rival = 1; rival < 8; rival++) {
          keep_better(&top, &winner, left[rival * ROWS + FS_THREAD], owners[rival * ROWS + FS_THREAD]);
        }
        const fs_long index = spans[at].first_row + first + FS_THREAD;
        groups[index] = winner;
        norms[index] = right[2 * FS_THREAD] + right[2 * FS_THREAD + 1];
        products[index] = top - share * FS_LOAD(squares + winner);
      }
      FS_BARRIER();
    }
  }
}
