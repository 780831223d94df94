// A libcuda with one device, which breaks in the way that a -D flag chooses. It runs no kernel.

#include <stdlib.h>
#include <string.h>

#define SUCCEEDS(name) int name() { return 0; }
#define GIVES(name, type, value) int name(type* result) { *result = (type)(value); return 0; }

#ifndef DRIVER_VERSION
#define DRIVER_VERSION 13000
#endif
#ifndef ALLOCATION_ERROR
#define ALLOCATION_ERROR 0
#endif

enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR = 76, LAUNCH_FAILED = 719 };

SUCCEEDS(cuInit)
SUCCEEDS(cuCtxSetCurrent)
SUCCEEDS(cuStreamSynchronize)
SUCCEEDS(cuStreamDestroy_v2)
SUCCEEDS(cuMemFree_v2)
SUCCEEDS(cuMemFreeHost)
SUCCEEDS(cuMemsetD8Async)
GIVES(cuDriverGetVersion, int, DRIVER_VERSION)
GIVES(cuDeviceGetCount, int, 1)
GIVES(cuDeviceGet, int, 0)
GIVES(cuDevicePrimaryCtxRetain, long, 1)
GIVES(cuStreamCreate, long, 1)
GIVES(cuModuleLoadData, long, 1)
GIVES(cuModuleGetFunction, long, 1)
GIVES(cuOccupancyMaxActiveBlocksPerMultiprocessor, int, 1)

static int has_rows;

// Without this symbol the engine panics in the middle of a task.
#ifndef LACKS_COPY
int cuMemcpyHtoDAsync_v2() {
  has_rows = 1;
  return 0;
}
#endif

int cuDeviceGetName(char* name) { return !strcpy(name, "Mock GPU"); }

int cuDeviceGetAttribute(int* value, int attribute) {
  *value = attribute == CAPABILITY_MAJOR ? 9 : attribute == CAPABILITY_MINOR ? 0 : 1;
  return 0;
}

int cuDeviceGetUuid_v2(char* uuid) { return !memset(uuid, 0xab, 16); }

int cuMemGetInfo_v2(size_t* available, size_t* total) {
  *available = *total = (size_t)16 << 30;
  return 0;
}

int cuMemHostAlloc(void** start, size_t bytes) { return !(*start = malloc(bytes)); }

int cuMemAlloc_v2(long* address) {
  *address = 256;
  return ALLOCATION_ERROR;
}

// The probe at the start passes, so that the device first fails in the middle of a fit.
int cuLaunchKernel() { return has_rows ? LAUNCH_FAILED : 0; }
