target_sources(pleat_daemon PRIVATE bandwidth.cpp errands.cpp mps.cpp supervisor.cpp)
