// `Statistic::Mixture` over a panel whose rows are [x, w]. `densities` has a line of `rows` for each component.

#define FS_MIXTURE Input panel, fs_long rows, fs_long cols, fs_long count, Input coefficients, Output densities
// Lines of R that a thread multiplies at a time.
#define LINES 4

FS_FUNCTION Input component_of(Input coefficients, fs_long cols, fs_long k) {
  return coefficients + k * (cols * (cols + 1) + 2);
}

// Groups are runs of rows × components.
FS_KERNEL mixture_densities(FS_MIXTURE) {
  const fs_long k = FS_GROUP % count, row = FS_GROUP / count * FS_THREADS + FS_THREAD;
  if (row >= rows) return;
  Input mean = component_of(coefficients, cols, k), root = mean + cols, tail = root + cols * cols;
  Input x = panel + row * (cols + 1);
  double length = 0;
  for (fs_long first = 0; first < cols; first += LINES) {
    double sums[LINES] = {0};
    for (fs_long col = 0; col < cols; col++) {
      const double z = FS_LOAD(x + col) - FS_LOAD(mean + col);
      FS_UNROLL for (int i = 0; i < LINES; i++) {
        if (first + i < cols) sums[i] += FS_LOAD(root + (first + i) * cols + col) * z;
      }
    }
    FS_UNROLL for (int i = 0; i < LINES; i++) length += sums[i] * sums[i];
  }
  densities[k * rows + row] = 2.220446049250313e-16 + tail[1] * exp(tail[0] - 0.5 * length);
}

// Densities become √(w·p/Σp). Each of `groups` groups adds to its partial of `count` sizes and the likelihood.
FS_KERNEL mixture_shares(FS_MIXTURE, fs_long groups, FS_GLOBAL int* winners, Output partials) {
  FS_SHARED double scratch[FS_THREADS];
  const fs_long first = FS_GROUP * FS_THREADS + FS_THREAD, step = groups * FS_THREADS;
  double likelihood = 0;
  for (fs_long row = first; row < rows; row += step) {
    double total = 0, largest = 0;
    int winner = 0;
    for (int k = 0; k < count; k++) {
      const double density = densities[k * rows + row];
      total += density;
      winner = density > largest ? k : winner;
      largest = fmax(largest, density);
    }
    const double weight = panel[row * (cols + 1) + cols];
    for (int k = 0; k < count; k++) densities[k * rows + row] = sqrt(densities[k * rows + row] * (weight / total));
    winners[row] = winner;
    likelihood += weight * log(total);
  }
  // Each thread reads back only the rows that it wrote.
  for (int k = 0; k <= count; k++) {
    double sum = k == count ? likelihood : 0;
    for (fs_long row = first; row < rows; row += step) sum += winners[row] == k ? 1 : 0;
    sum = sum_lanes(sum, FS_THREADS, scratch);
    if (FS_THREAD == 0) partials[FS_GROUP * (count + 1) + k] += sum;
  }
}

// The rows z of component k.
FS_KERNEL mixture_rows(FS_MIXTURE, fs_long k, Output z) {
  const fs_long at = FS_GROUP * FS_THREADS + FS_THREAD, row = at / (cols + 1), col = at % (cols + 1);
  if (row >= rows) return;
  z[at] = densities[k * rows + row] * (col < cols ? panel[at] - component_of(coefficients, cols, k)[col] : 1);
}
