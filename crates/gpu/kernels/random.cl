// `Random` in crates/core, with a thread to each entry.

FS_FUNCTION fs_ulong split_mix(fs_ulong state, fs_ulong count) {
  fs_ulong z = state + (count + 1) * 0x9e3779b97f4a7c15UL;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9UL;
  z = (z ^ (z >> 27)) * 0x94d049bb133111ebUL;
  return z ^ (z >> 31);
}

FS_FUNCTION double uniform_at(fs_ulong stream, fs_ulong draw) { return (split_mix(stream, draw) >> 11) / 9007199254740992.0; }

FS_KERNEL random_tile(fs_long rows, fs_long cols, fs_long first_row, fs_long first_col, fs_long seed, fs_long is_normal,
                      Output to, fs_long to_row, fs_long to_col) {
  const fs_long own = FS_GROUP * FS_THREADS + FS_THREAD, row = own / cols, col = own % cols;
  if (row >= rows) return;
  const fs_ulong stream = split_mix(split_mix(seed, 0), first_row + row), draw = 2 * (first_col + col);
  double x = uniform_at(stream, draw);
  if (is_normal) x = sqrt(-2 * log(1 - x)) * cos(6.283185307179586 * uniform_at(stream, draw + 1));
  to[row * to_row + col * to_col] = x;
}
