// Two loops that only measure the device. `data` is zero, so neither ever stores.

#define CHAINS 8

FS_KERNEL read_all(Output data, fs_long count) {
  const fs_long first = FS_GROUP * CHAINS * FS_THREADS + FS_THREAD;
  double sum = 0;
  FS_UNROLL for (int i = 0; i < CHAINS; i++) {
    if (first + i * FS_THREADS < count) sum += data[first + i * FS_THREADS];
  }
  if (sum < 0) data[0] = sum;
}

FS_KERNEL multiply_add(Output data, fs_long steps) {
  const Real factor = data[0];
  Real chains[CHAINS], sum = 0;
  FS_UNROLL for (int i = 0; i < CHAINS; i++) chains[i] = FS_THREAD + i;
  _Pragma("unroll 8")
  for (int step = 0; step < steps; step++) {
    FS_UNROLL for (int i = 0; i < CHAINS; i++) chains[i] += chains[i] * factor;
  }
  FS_UNROLL for (int i = 0; i < CHAINS; i++) sum += chains[i];
  if (sum < 0) data[0] = sum;
}
