# Compiler settings, and the functions that declare modules and tests.

# -O3 doubles the build time and buys nothing: the arithmetic is OpenMM's.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -fstack-protector-strong
                    -fPIC -fno-semantic-interposition -ffunction-sections -fdata-sections)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)

if(PLEAT_SANITIZE)
  add_compile_options(-fsanitize=${PLEAT_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer -O1 -g1)
  add_link_options(-fsanitize=${PLEAT_SANITIZE})
endif()
if(PLEAT_SANITIZE STREQUAL thread)
  # ThreadSanitizer cannot follow Asio's fences; Asio's mutexes give the same order.
  set_property(TARGET Boost::headers APPEND PROPERTY INTERFACE_COMPILE_DEFINITIONS BOOST_ASIO_DISABLE_FENCED_BLOCK)
endif()

# Compiles a target's C++ files several at a time, so that the build and clang-tidy read their headers and templates
# once. Private names must therefore differ within a target.
option(PLEAT_UNITY_BUILD "Compile several files at a time" ON)
function(pleat_batch target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${PLEAT_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 16)
  # g++ takes a file in a batch for a header, in which a member of a private type would be a mistake.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
endfunction()

# pleat_precompile(NAME HEADER...) makes a target whose precompiled headers others reuse.
function(pleat_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_include_directories(${name} SYSTEM PRIVATE $<TARGET_PROPERTY:fmt::fmt,INTERFACE_INCLUDE_DIRECTORIES>)
  target_precompile_headers(${name} PRIVATE <algorithm> <chrono> <filesystem> <functional> <map> <memory> <mutex>
                            <optional> <set> <span> <string> <thread> <variant> <vector> <fmt/core.h> ${ARGN})
endfunction()

pleat_precompile(pleat_headers)

# pleat_module(NAME [SOURCES ...] [USES modules...] [LINKS libraries...]) makes the library pleat_NAME, by default of
# all the C++ files in this folder and its rooms. packaging/layers.py checks USES against the includes.
function(pleat_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LINKS" ${ARGN})
  if(NOT ARG_SOURCES)
    file(GLOB_RECURSE ARG_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  list(TRANSFORM ARG_USES PREPEND pleat_)
  add_library(pleat_${name} STATIC ${ARG_SOURCES})
  target_include_directories(pleat_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
  target_link_libraries(pleat_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LINKS})
  target_precompile_headers(pleat_${name} REUSE_FROM pleat_headers)
  pleat_batch(pleat_${name})
endfunction()

# pleat_program(NAME [USES modules...] [LINKS libraries...]) makes a program in build/bin of this folder's C++ files.
function(pleat_program name)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  file(GLOB ARG_SOURCES CONFIGURE_DEPENDS *.cpp)
  list(TRANSFORM ARG_USES PREPEND pleat_)
  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_USES} ${ARG_LINKS})
  target_precompile_headers(${name} REUSE_FROM pleat_headers)
  pleat_batch(${name})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

# pleat_test(FOLDER [USES modules...] [LINKS libraries...]) makes and registers a program of that folder's C++ files.
function(pleat_test folder)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  cmake_path(GET folder FILENAME name)
  file(GLOB ARG_SOURCES CONFIGURE_DEPENDS ${folder}/*.cpp)
  list(TRANSFORM ARG_USES PREPEND pleat_)
  add_executable(${name}_test ${ARG_SOURCES})
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${ARG_USES} ${ARG_LINKS} pleat_test_support GTest::gmock_main)
  target_precompile_headers(${name}_test REUSE_FROM pleat_test_headers)
  pleat_batch(${name}_test)
  gtest_discover_tests(${name}_test DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 300 ENVIRONMENT RC_PARAMS=seed=1)
endfunction()
