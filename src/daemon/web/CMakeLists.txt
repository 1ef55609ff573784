target_sources(pleat_daemon PRIVATE part.cpp)
target_link_libraries(pleat_daemon PUBLIC pleat_web)
