pleat_module(base
  SOURCES arguments.cpp clock.cpp content.cpp encoding.cpp error.cpp files.cpp format_library.cpp json.cpp lines.cpp
          log.cpp log_line.cpp rotation.cpp stream.cpp text.cpp version.cpp)
target_link_libraries(pleat_base PUBLIC nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(pleat_base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS PLEAT_VERSION="${PROJECT_VERSION}")
set_source_files_properties(log.cpp PROPERTIES COMPILE_DEFINITIONS SPDLOG_FMT_EXTERNAL COMPILE_OPTIONS -O1)
