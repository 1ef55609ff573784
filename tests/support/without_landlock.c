// without_landlock PROGRAM ARGUMENT...: runs the program as a kernel that was built without Landlock would.
#include <errno.h>
#include <seccomp.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char** argv) {
  scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ALLOW);
  if (argc > 1 &&
      seccomp_rule_add(filter, SCMP_ACT_ERRNO(ENOSYS), SCMP_SYS(landlock_create_ruleset), 0) == 0 &&
      seccomp_load(filter) == 0) {
    execv(argv[1], argv + 1);
  }
  perror("without_landlock");
  return 125;
}
