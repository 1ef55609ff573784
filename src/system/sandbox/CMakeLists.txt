pleat_module(sandbox USES base io LINKS seccomp)
