file(GLOB sources CONFIGURE_DEPENDS *.cpp ../system/files/*.cpp)
pleat_module(base SOURCES ${sources} LINKS Boost::headers)
target_link_libraries(pleat_base PUBLIC nlohmann_json::nlohmann_json Threads::Threads)
target_include_directories(pleat_base SYSTEM PUBLIC $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
set_source_files_properties(version.cpp PROPERTIES COMPILE_DEFINITIONS PLEAT_VERSION="${PROJECT_VERSION}")
# CLI11 and date are slow to optimise, and date then draws a false warning.
set_source_files_properties(clock.cpp command_line.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(log.cpp PROPERTIES COMPILE_DEFINITIONS SPDLOG_FMT_EXTERNAL COMPILE_OPTIONS -O1)
