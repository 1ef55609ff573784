pleat_module(runner
  SOURCES core_cache.cpp core_process.cpp download.cpp failure.cpp launcher.cpp link.cpp ticket.cpp unit_files.cpp
          upload.cpp
  USES archive base config coreapi crypto engine host io net protocol sandbox unitfile)
