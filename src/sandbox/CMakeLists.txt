pleat_module(sandbox SOURCES environment.cpp landlock.cpp paths.cpp sandbox.cpp syscalls.cpp USES base io LINKS seccomp)
