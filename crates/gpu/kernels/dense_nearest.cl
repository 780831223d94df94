// groups[row] = the first centre with the largest score x·c − ‖c‖²/2, or x·c for the cosine. The scores of
// a tile stay in registers: each of 16 × 16 threads has 8 rows and FS_REACH centres, 16 apart.

#define ROWS 128
#define CENTRES (16 * FS_REACH)
// Columns staged at a time.
#define STEP 8
#define ROW_LOADS (ROWS * STEP / FS_THREADS)
#define CENTRE_LOADS ((CENTRES * STEP + FS_THREADS - 1) / FS_THREADS)
// The padding spreads the writers of a line's columns over the banks.
#define ROW_PITCH (ROWS + 2)
#define CENTRE_PITCH (CENTRES + 2)

typedef struct {
  double x[ROW_LOADS], c[CENTRE_LOADS];
} Strip;

FS_FUNCTION void load_strip(Strip* strip, Values x, int rows, Input centres, fs_long count, fs_long cols,
                            fs_long first_col, Input shifts) {
  const fs_long col = first_col + FS_THREAD % STEP;
  const double shift = shifts && col < cols ? FS_LOAD(shifts + col) : 0;
  FS_UNROLL for (int i = 0; i < ROW_LOADS; i++) {
    const int row = (i * FS_THREADS + FS_THREAD) / STEP;
    strip->x[i] = row < rows && col < cols ? FS_LOAD(x + row * cols + col) - shift : 0;
  }
  FS_UNROLL for (int i = 0; i < CENTRE_LOADS; i++) {
    const int k = (i * FS_THREADS + FS_THREAD) / STEP;
    strip->c[i] = k < count && col < cols ? FS_LOAD(centres + k * cols + col) : 0;
  }
}

FS_KERNEL dense_nearest(FS_SHARES, fs_long cols, fs_long count, fs_long is_cosine, Input coefficients,
                        Nullable shift_address, FS_GLOBAL fs_uint* groups) {
  Input shifts = (Input)shift_address;
  FS_SHARED double left[STEP * ROW_PITCH], right[STEP * CENTRE_PITCH], tops[FS_THREADS];
  FS_SHARED int owners[FS_THREADS];
  const int y = FS_THREAD / 16, x = FS_THREAD % 16;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int first = 0; first < span.rows; first += ROWS) {
      Values values = (Values)span.values + first * cols;
      double best[8];
      int winners[8];
      FS_UNROLL for (int i = 0; i < 8; i++) {
        best[i] = -FS_INFINITY;
        winners[i] = 0;
      }
      for (int k0 = 0; k0 < count; k0 += CENTRES) {
        double scores[8][FS_REACH];
        FS_UNROLL for (int j = 0; j < FS_REACH; j++) {
          const int k = k0 + 16 * j + x;
          const double bias = k >= count ? -FS_INFINITY : is_cosine ? 0 : -0.5 * coefficients[count * cols + k];
          FS_UNROLL for (int i = 0; i < 8; i++) scores[i][j] = bias;
        }
        Strip next;
        load_strip(&next, values, span.rows - first, coefficients + k0 * cols, count - k0, cols, 0, shifts);
        for (fs_long col = 0; col < cols; col += STEP) {
          FS_UNROLL for (int i = 0; i < ROW_LOADS; i++) {
            left[FS_THREAD % STEP * ROW_PITCH + (i * FS_THREADS + FS_THREAD) / STEP] = next.x[i];
          }
          FS_UNROLL for (int i = 0; i < CENTRE_LOADS; i++) {
            // Threads past the last centre write to the padding.
            right[FS_THREAD % STEP * CENTRE_PITCH + min((i * FS_THREADS + FS_THREAD) / STEP, CENTRES)] = next.c[i];
          }
          FS_BARRIER();
          load_strip(&next, values, span.rows - first, coefficients + k0 * cols, count - k0, cols, col + STEP, shifts);
          _Pragma("unroll 4")
          for (int step = 0; step < STEP; step++) {
            double b[FS_REACH];
            FS_UNROLL for (int j = 0; j < FS_REACH; j++) b[j] = right[step * CENTRE_PITCH + 16 * j + x];
            FS_UNROLL for (int i = 0; i < 8; i++) {
              const double a = left[step * ROW_PITCH + 16 * i + y];
              FS_UNROLL for (int j = 0; j < FS_REACH; j++) scores[i][j] += a * b[j];
            }
          }
          FS_BARRIER();
        }
        FS_UNROLL for (int i = 0; i < 8; i++) {
          FS_UNROLL for (int j = 0; j < FS_REACH; j++) {
            winners[i] = scores[i][j] > best[i] ? k0 + 16 * j + x : winners[i];
            best[i] = scores[i][j] > best[i] ? scores[i][j] : best[i];
          }
        }
      }
      FS_UNROLL for (int i = 0; i < 8; i++) {
        const int winner = best_of_lanes(best[i], winners[i], 16, tops, owners), row = first + 16 * i + y;
        if (x == 0 && row < span.rows) groups[span.first_row + row] = winner;
      }
    }
  }
}
