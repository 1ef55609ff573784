target_sources(pleat_daemon PRIVATE errands.cpp mps.cpp supervisor.cpp)
