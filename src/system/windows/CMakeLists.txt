# What the other modules' rooms for Windows share. It is part of base, whose files and clock need it too.
target_sources(pleat_base PRIVATE api.cpp security.cpp)
target_link_libraries(pleat_base PUBLIC ws2_32)

add_library(pleat_windows_start OBJECT program/start.cpp program/program.rc)
target_link_libraries(pleat_windows_start PRIVATE pleat_base)
set_source_files_properties(program/program.rc PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/program/program.manifest)
