// result[i] += Σₚ partials[p·length + i], always in the same order.
// `lanes` neighbouring sums go to a group, whose threads share out the partials.
FS_KERNEL merge(Input partials, fs_long count, fs_long length, fs_long lanes, Output result) {
  FS_SHARED double scratch[FS_THREADS];
  const int lane = FS_THREAD % (int)lanes, slots = FS_THREADS / (int)lanes;
  const fs_long at = FS_GROUP * lanes + lane;
  double sum = 0;
  if (at < length) {
    _Pragma("unroll 8")
    for (fs_long p = FS_THREAD / (int)lanes; p < count; p += slots) sum += partials[p * length + at];
  }
  sum = sum_slots(sum, lanes, scratch);
  if (FS_THREAD < lanes && at < length) result[at] += sum;
}
