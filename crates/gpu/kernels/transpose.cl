// Builds the column-ordered copy of CSR blocks, one block after the other. Only counters are atomic,
// so the rows of each column come out in order.

// seen[c] += the block's entries in column c.
FS_KERNEL tally(Indices indices, fs_long entries, FS_GLOBAL fs_uint* seen) {
  const fs_long at = FS_GROUP * FS_THREADS + FS_THREAD;
  if (at < entries) FS_INCREMENT(seen + indices[at]);
}

// An entry goes after those of its column in earlier blocks (`seen`) and in earlier rows (its rank).
FS_KERNEL place(Longs offsets, Indices indices, Values values, FS_GLOBAL const fs_ushort* ranks, fs_long rows,
                fs_long first_row, Longs col_starts, Indices seen, FS_GLOBAL fs_uint* to_rows, FS_GLOBAL Real* to_values) {
  const fs_long at = FS_GROUP * FS_THREADS + FS_THREAD;
  if (at >= offsets[rows]) return;
  // The last row that starts at or before this entry.
  int row = 0;
  for (int end = rows; end - row > 1;) {
    const int middle = (row + end) / 2;
    if (offsets[middle] <= at) row = middle; else end = middle;
  }
  const fs_long to = col_starts[indices[at]] + seen[indices[at]] + ranks[at];
  to_rows[to] = first_row + row;
  to_values[to] = values[at];
}
