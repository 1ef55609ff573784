// Preloaded into a core, it makes the disk misbehave for files whose path holds DISK_FAULTS_MATCH:
//   DISK_FAULTS_FULL_AFTER=N   the first N writes succeed; the next is cut short, and the rest give ENOSPC
//   DISK_FAULTS_GATE=PATH      fsync waits until PATH exists
#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int affected(int fd) {
  const char* match = getenv("DISK_FAULTS_MATCH");
  char link[64];
  char path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return match != NULL && readlink(link, path, sizeof path - 1) > 0 && strstr(path, match) != NULL;
}

ssize_t write(int fd, const void* bytes, size_t count) {
  static atomic_long writes;
  const char* allowed = getenv("DISK_FAULTS_FULL_AFTER");
  if (allowed != NULL && affected(fd)) {
    const long excess = atomic_fetch_add(&writes, 1) - strtol(allowed, NULL, 10);
    if (excess > 0) {
      errno = ENOSPC;
      return -1;
    }
    count = excess == 0 ? (count + 1) / 2 : count;
  }
  return syscall(SYS_write, fd, bytes, count);
}

int fsync(int fd) {
  const char* gate = getenv("DISK_FAULTS_GATE");
  while (gate != NULL && affected(fd) && access(gate, F_OK) != 0) {
    usleep(10000);
  }
  return (int)syscall(SYS_fsync, fd);
}
