target_sources(pleat_daemon PRIVATE part.cpp)
