// groups[row] = the first centre with the largest score x·c − ‖c‖²/2, or x·c for the cosine. The scores of
// a tile stay in registers. Each of 4 × 2 runs of 32 threads has 32 rows and half of the centres, laid out as
// FS_MMA needs them: a thread has 4 rows, 8 apart, and FS_REACH pairs of centres, 8 apart.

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

#define QUAD (FS_THREAD / 4 % 8)
#define IN_QUAD (FS_THREAD % 4)
#define FIRST_ROW (FS_THREAD / 64 * 32)
#define FIRST_CENTRE (FS_THREAD / 32 % 2 * (CENTRES / 2))
#define ROW_OF(i) (FIRST_ROW + 8 * (i) + QUAD)
#define CENTRE_OF(j) (FIRST_CENTRE + (j) / 2 * 8 + 2 * IN_QUAD + (j) % 2)

typedef struct {
  Real x[ROW_LOADS];
  double c[CENTRE_LOADS], shift;
} Strip;

// Nothing here waits for a load, so all of them overlap the products of the strip before.
FS_FUNCTION void load_strip(Strip* strip, Values x, int rows, Input centres, fs_long count, fs_long cols,
                            fs_long first_col, Input shifts) {
  const fs_long col = first_col + FS_THREAD % STEP;
  strip->shift = shifts && col < cols ? FS_LOAD(shifts + col) : 0;
  FS_UNROLL for (int i = 0; i < ROW_LOADS; i++) {
    const int row = i * LINES + FS_THREAD / STEP;
    strip->x[i] = row < rows && col < cols ? FS_LOAD(x + row * cols + col) : 0;
  }
  FS_UNROLL for (int i = 0; i < CENTRE_LOADS; i++) {
    const int k = i * LINES + FS_THREAD / STEP;
    strip->c[i] = k < count && col < cols ? FS_LOAD(centres + k * cols + col) : 0;
  }
}

FS_FUNCTION void add_products(double scores[4][OWN], FS_LOCAL const double* left, FS_LOCAL const double* right) {
  double a[4];
#ifdef FS_MMA
  FS_UNROLL for (int step = 0; step < STEP; step += 4) {
    FS_UNROLL for (int i = 0; i < 4; i++) a[i] = left[ROW_OF(i) * PITCH + step + IN_QUAD];
    FS_UNROLL for (int j = 0; j < OWN; j += 2) {
      const double b = right[(FIRST_CENTRE + 4 * j + QUAD) * PITCH + step + IN_QUAD];
      FS_UNROLL for (int i = 0; i < 4; i += 2) FS_MMA(scores[i] + j, scores[i + 1] + j, a[i], a[i + 1], b);
    }
  }
#else
  _Pragma("unroll 4")
  for (int step = 0; step < STEP; step++) {
    FS_UNROLL for (int i = 0; i < 4; i++) a[i] = left[ROW_OF(i) * PITCH + step];
    FS_UNROLL for (int j = 0; j < OWN; j++) {
      const double b = right[CENTRE_OF(j) * PITCH + step];
      FS_UNROLL for (int i = 0; i < 4; i++) scores[i][j] += a[i] * b;
    }
  }
#endif
}

FS_KERNEL dense_nearest(FS_SHARES, fs_long cols, fs_long count, fs_long is_cosine, Input coefficients,
                        Nullable shift_address, FS_GLOBAL fs_uint* groups) {
  Input shifts = (Input)shift_address;
  FS_SHARED double left[ROWS * PITCH], right[CENTRE_LOADS * LINES * PITCH], tops[FS_THREADS];
  FS_SHARED int owners[FS_THREADS];
  const int staged = FS_THREAD / STEP * PITCH + FS_THREAD % STEP;
  FS_EACH_SPAN(at, FS_GROUP) {
    const Span span = spans[at];
    for (int first = 0; first < span.rows; first += ROWS) {
      Values values = (Values)span.values + first * cols;
      double best[4];
      int winners[4];
      FS_UNROLL for (int i = 0; i < 4; i++) {
        best[i] = -FS_INFINITY;
        winners[i] = 0;
      }
      for (int k0 = 0; k0 < count; k0 += CENTRES) {
        Strip next;
        load_strip(&next, values, span.rows - first, coefficients + k0 * cols, count - k0, cols, 0, shifts);
        double scores[4][OWN];
        FS_UNROLL for (int j = 0; j < OWN; j++) {
          const int k = k0 + CENTRE_OF(j);
          const double bias = k >= count ? -FS_INFINITY : is_cosine ? 0 : -0.5 * FS_LOAD(coefficients + count * cols + k);
          FS_UNROLL for (int i = 0; i < 4; i++) scores[i][j] = bias;
        }
        for (fs_long col = 0; col < cols; col += STEP) {
          FS_UNROLL for (int i = 0; i < ROW_LOADS; i++) left[staged + i * LINES * PITCH] = next.x[i] - next.shift;
          FS_UNROLL for (int i = 0; i < CENTRE_LOADS; i++) right[staged + i * LINES * PITCH] = next.c[i];
          FS_BARRIER();
          load_strip(&next, values, span.rows - first, coefficients + k0 * cols, count - k0, cols, col + STEP, shifts);
          add_products(scores, left, right);
          FS_BARRIER();
        }
        FS_UNROLL for (int i = 0; i < 4; i++) {
          FS_UNROLL for (int j = 0; j < OWN; j++) {
            winners[i] = scores[i][j] > best[i] ? k0 + CENTRE_OF(j) : winners[i];
            best[i] = scores[i][j] > best[i] ? scores[i][j] : best[i];
          }
        }
      }
      // The 8 threads of a row become neighbours.
      const int place = FS_THREAD / 64 * 64 + 8 * QUAD + FS_THREAD / 32 % 2 * 4 + IN_QUAD;
      FS_UNROLL for (int i = 0; i < 4; i++) {
        FS_BARRIER();
        tops[place] = best[i];
        owners[place] = winners[i];
        FS_BARRIER();
        const int winner = best_of_lanes(tops[FS_THREAD], owners[FS_THREAD], 8, tops, owners);
        const int row = first + FIRST_ROW + 8 * i + FS_THREAD / 8 % 8;
        if (FS_THREAD % 8 == 0 && row < span.rows) groups[span.first_row + row] = winner;
      }
    }
  }
}
