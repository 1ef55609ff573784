find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)

pleat_precompile(pleat_test_headers <gmock/gmock.h>)
target_compile_options(pleat_test_headers PRIVATE -O0)
target_link_libraries(pleat_test_headers PRIVATE GTest::gmock)

add_subdirectory(support)
if(PLEAT_BUILD_CORE)
  add_subdirectory(bench)
endif()
add_subdirectory(sim)
add_subdirectory(unit)
