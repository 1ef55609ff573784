// A stand-in for NVML with one card. Each call reads LIBRARY.conf afresh, which holds the card's UUID, its
// degrees, its milliwatts, and then pairs of process id and load. A negative reading is not supported.
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

enum { kSuccess = 0, kNotSupported = 3, kNotFound = 6, kNoDriver = 9, kMaxProcesses = 8 };

struct Sample {
  unsigned pid;
  unsigned long long time;
  unsigned compute, memory, encoder, decoder;
};

struct Readings {
  char uuid[64];
  int degrees;
  int milliwatts;
  unsigned count;
  struct Sample samples[kMaxProcesses];
};

static struct Readings readings(void) {
  struct Readings now = {0};
  Dl_info self;
  char path[4096];
  dladdr((void*)readings, &self);
  snprintf(path, sizeof path, "%s.conf", self.dli_fname);
  FILE* file = fopen(path, "r");
  if (file != NULL) {
    // NOLINTBEGIN(bugprone-unchecked-string-to-number-conversion): the test wrote the file.
    if (fscanf(file, "%63s %d %d", now.uuid, &now.degrees, &now.milliwatts) == 3) {
      while (now.count < kMaxProcesses &&
             fscanf(file, "%u %u", &now.samples[now.count].pid, &now.samples[now.count].compute) == 2) {
        ++now.count;
      }
    }
    // NOLINTEND(bugprone-unchecked-string-to-number-conversion)
    fclose(file);
  }
  return now;
}

static int give(int value, unsigned* out) {
  *out = (unsigned)value;
  return value < 0 ? kNotSupported : kSuccess;
}

// NOLINTBEGIN(readability-identifier-naming)
const char* nvmlErrorString(int code) {
  return code == kNoDriver ? "Driver Not Loaded" : "Not Found";
}

int nvmlInit_v2(void) {
  return readings().uuid[0] != '\0' ? kSuccess : kNoDriver;
}

int nvmlDeviceGetHandleByUUID(const char* uuid, void** card) {
  const struct Readings now = readings();
  return strcmp(uuid, now.uuid) == 0 ? kSuccess : kNotFound;
}

int nvmlDeviceGetTemperature(void* card, int sensor, unsigned* degrees) {
  return give(readings().degrees, degrees);
}

int nvmlDeviceGetPowerUsage(void* card, unsigned* milliwatts) {
  return give(readings().milliwatts, milliwatts);
}

int nvmlDeviceGetProcessUtilization(void* card, struct Sample* samples, unsigned* count,
                                    unsigned long long since) {
  const struct Readings now = readings();
  memcpy(samples, now.samples, now.count * sizeof *samples);
  *count = now.count;
  return now.count > 0 ? kSuccess : kNotFound;
}
// NOLINTEND(readability-identifier-naming)
