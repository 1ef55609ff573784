target_sources(pleat_daemon PRIVATE errands.cpp supervisor.cpp)
