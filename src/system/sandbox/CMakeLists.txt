pleat_module(sandbox USES base io LINKS $<$<PLATFORM_ID:Linux>:seccomp>)
