// A stand-in libamdhip64.so.6 that only lists devices.
// NOLINTBEGIN(readability-identifier-naming)
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "script.h"

static const struct Script* hip(void) {
  return script(getenv("HIP_VISIBLE_DEVICES") != NULL ? "HIP_VISIBLE_DEVICES" : "ROCR_VISIBLE_DEVICES");
}

static int give(int* out, int value) {
  *out = value;
  return 0;
}

int hipInit(unsigned flags) {
  return hip()->init_error != 0 ? hip()->init_error : hip()->count == 0 ? 100 : 0;
}

int hipDriverGetVersion(int* version) {
  char* minor = NULL;
  const long major = strtol(hip()->version, &minor, 10);
  return give(version, (int)(major * 10000000 + strtol(minor + 1, NULL, 10) * 100000 + 41134));
}

int hipGetDeviceCount(int* count) {
  return give(count, hip()->count);
}

int hipDeviceGet(int* device, int index) {
  return give(device, index);
}

int hipDeviceGetName(char* name, int size, int device) {
  snprintf(name, size, "%s", hip()->cards[device].name);
  return 0;
}

int hipDeviceGetUuid(char* uuid, int device) {
  memcpy(uuid, hip()->cards[device].uuid, 16);
  return 0;
}

int hipDeviceGetPCIBusId(char* address, int size, int device) {
  return snprintf(address, size, "%s", hip()->cards[device].pci) > 0 ? 0 : 1;
}

int hipDeviceComputeCapability(int* major, int* minor, int device) {
  *major = hip()->cards[device].major;
  return give(minor, hip()->cards[device].minor);
}

int hipDeviceTotalMem(size_t* bytes, int device) {
  *bytes = (size_t)16 << 30;
  return 0;
}

int hipDeviceGetAttribute(int* value, int attribute, int device) {
  return give(value, attribute == 56 ? 1024 : attribute == 74 ? 64 << 10 : 0);
}
// NOLINTEND(readability-identifier-naming)
