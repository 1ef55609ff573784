add_library(pleat_test_support INTERFACE)
target_include_directories(pleat_test_support INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(pleat_test_support INTERFACE pleat_base)
target_compile_definitions(pleat_test_support INTERFACE PLEAT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
