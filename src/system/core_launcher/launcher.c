// FahCore_50: chooses the C++ runtime, then becomes the real program.
//
// OpenMM needs a newer libstdc++ than old hosts have, so the archive carries one. But a GPU driver may need
// the host's, if that is newer still, and a process can load only one. So each bundled library sits in a
// folder that no search path names, and is put on the path only when the host's copy is older.
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { kCoreStartupError = 99 };

// The highest N among a library's symbol versions of the form PREFIX<N>, or -1 if it cannot be read.
static long newest_version(const char* path, const char* prefix) {
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) {
    return -1;
  }
  struct stat status;
  char* bytes =
      fstat(fd, &status) == 0 ? mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0) : MAP_FAILED;
  close(fd);
  if (bytes == MAP_FAILED) {
    return -1;
  }
  long newest = -1;
  const char* end = bytes + status.st_size;
  for (const char* at = bytes; (at = memmem(at, end - at, prefix, strlen(prefix))) != NULL;) {
    long number = 0;
    for (at += strlen(prefix); at < end && *at >= '0' && *at <= '9' && number < 1000; ++at) {
      number = number * 10 + (*at - '0');
    }
    newest = number > newest ? number : newest;
  }
  munmap(bytes, status.st_size);
  return newest;
}

static long host_version(const char* soname, const char* prefix) {
  void* library = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
  struct link_map* map = NULL;
  if (library == NULL || dlinfo(library, RTLD_DI_LINKMAP, (void*)&map) != 0) {
    return -1;
  }
  return newest_version(map->l_name, prefix);
}

static char* format_or_exit(const char* format, const char* first, const char* second) {
  char* text = NULL;
  if (asprintf(&text, format, first, second) < 0) {
    exit(kCoreStartupError);
  }
  return text;
}

// The bundled copy is runtime/SONAME/SONAME.
static void prefer_newer(const char* home, const char* soname, const char* prefix) {
  char* bundled = format_or_exit("%1$s/runtime/%2$s/%2$s", home, soname);
  if (newest_version(bundled, prefix) > host_version(soname, prefix)) {
    // $ORIGIN, because the path to the core may hold a colon.
    const char* earlier = getenv("LD_LIBRARY_PATH");
    const int alone = earlier == NULL || *earlier == '\0';
    char* path = format_or_exit(alone ? "$ORIGIN/../runtime/%s%s" : "$ORIGIN/../runtime/%s:%s", soname,
                                alone ? "" : earlier);
    setenv("LD_LIBRARY_PATH", path, 1);
    free(path);
  }
  free(bundled);
}

int main(int argc, char** argv) {
  (void)argc;
  // A stop that comes this early waits until the real program can answer it.
  sigset_t stops;
  sigemptyset(&stops);
  sigaddset(&stops, SIGINT);
  sigaddset(&stops, SIGTERM);
  sigprocmask(SIG_BLOCK, &stops, NULL);

  char home[PATH_MAX];
  if (realpath("/proc/self/exe", home) == NULL) {
    perror("FahCore_50 cannot find its own folder through /proc/self/exe");
    return kCoreStartupError;
  }
  *strrchr(home, '/') = '\0';
  prefer_newer(home, "libgcc_s.so.1", "GCC_");
  prefer_newer(home, "libstdc++.so.6", "GLIBCXX_3.4.");

  char* program = format_or_exit("%s/%s", home, "libexec/pleat-core");
  execv(program, argv);
  // A v8 client promises to make only this file executable.
  if (errno == EACCES && chmod(program, 0755) == 0) {
    execv(program, argv);
  }
  fprintf(stderr, "FahCore_50 cannot start %s: %s\n", program, strerror(errno));
  free(program);
  return kCoreStartupError;
}
