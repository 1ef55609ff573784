// Preloaded, it kills a program just before its Nth change to a folder or a bucket, where N is
// PLEAT_TEST_KILL_AT.
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/types.h>
#include <unistd.h>

static void count_change(void) {
  static atomic_long changes;
  const char* fatal = getenv("PLEAT_TEST_KILL_AT");
  if (fatal != NULL && atomic_fetch_add(&changes, 1) + 1 == strtol(fatal, NULL, 10)) {
    raise(SIGKILL);
  }
}

static int begins_with(const void* bytes, size_t count, const char* word) {
  return count >= strlen(word) && memcmp(bytes, word, strlen(word)) == 0;
}

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved.
int rename(const char* from, const char* to) {
  count_change();
  return REAL(rename)(from, to);
}

int remove(const char* path) {
  if (access(path, F_OK) == 0) {
    count_change();
  }
  return REAL(remove)(path);
}

int unlinkat(int folder, const char* path, int flags) {
  count_change();
  return REAL(unlinkat)(folder, path, flags);
}

ssize_t send(int socket, const void* bytes, size_t count, int flags) {
  if (begins_with(bytes, count, "PUT ") || begins_with(bytes, count, "DELETE ")) {
    count_change();
  }
  return REAL(send)(socket, bytes, count, flags);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
