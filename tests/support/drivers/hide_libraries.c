// For LD_AUDIT: the dynamic loader does not find the libraries named in HIDE_LIBRARIES, as if they were not
// installed.
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

unsigned la_version(unsigned version) {
  return version;
}

char* la_objsearch(const char* name, uintptr_t* cookie, unsigned flag) {
  const char* hidden = getenv("HIDE_LIBRARIES");
  const char* slash = strrchr(name, '/');
  return hidden != NULL && slash != NULL && strstr(hidden, slash + 1) != NULL && access(name, F_OK) == 0
             ? "/nonexistent/library"
             : (char*)name;
}
