target_sources(pleat_daemon PRIVATE hooks.cpp idle_helpers.cpp part.cpp sensor_watch.cpp)
