target_sources(pleat_daemon PRIVATE batch.cpp notifier.cpp part.cpp)
