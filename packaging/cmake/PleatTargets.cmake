# Compiler settings, and the functions that declare modules and tests.

# -O3 doubles the build time and buys nothing: the arithmetic is OpenMM's.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-Wall -Wextra -Werror -Wno-missing-field-initializers -fstack-protector-strong)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
if(WIN32)
  set(PLEAT_SYSTEM windows)
  add_compile_definitions(_WIN32_WINNT=0x0A00 NOMINMAX WIN32_LEAN_AND_MEAN NOGDI)
  # As src/CMakeLists.txt has it for the client. This g++ wants the same for a precompiled header and its users.
  set(CMAKE_CXX_FLAGS_RELEASE "-O1 -Wno-maybe-uninitialized")
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-Wa,-mbig-obj>)
  add_link_options(LINKER:--gc-sections,--dynamicbase,--nxcompat,--high-entropy-va)
else()
  set(PLEAT_SYSTEM linux)
  add_compile_options(-fPIC -fno-semantic-interposition -ffunction-sections -fdata-sections)
  add_link_options(LINKER:--gc-sections,--as-needed,-z,relro,-z,now)
endif()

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

# pleat_sources(VARIABLE PATTERN ...) finds files in a folder and its rooms. A folder named linux or windows is
# for that system alone.
function(pleat_sources variable)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} ${ARGN})
  set(others linux windows)
  list(REMOVE_ITEM others ${PLEAT_SYSTEM})
  list(FILTER files EXCLUDE REGEX "/${others}/")
  list(TRANSFORM files PREPEND ${PROJECT_SOURCE_DIR}/)
  set(${variable} ${files} PARENT_SCOPE)
endfunction()

# pleat_module(NAME [SOURCES ...] [USES modules...] [LINKS libraries...]) makes the library pleat_NAME, by default of
# all the C++ files in this folder and its rooms. packaging/layers.py checks USES against the includes.
function(pleat_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LINKS" ${ARGN})
  if(NOT ARG_SOURCES)
    pleat_sources(ARG_SOURCES *.cpp)
  endif()
  list(TRANSFORM ARG_USES PREPEND pleat_)
  add_library(pleat_${name} STATIC ${ARG_SOURCES})
  target_include_directories(pleat_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include PRIVATE .)
  target_link_libraries(pleat_${name} PUBLIC ${ARG_USES} PRIVATE ${ARG_LINKS})
  target_precompile_headers(pleat_${name} REUSE_FROM pleat_headers)
  pleat_batch(pleat_${name})
endfunction()

# Gives a program for Windows its manifest and its start.
function(pleat_windows_program name)
  target_link_libraries(${name} PRIVATE pleat_windows_start)
  # As much stack as on Linux.
  target_link_options(${name} PRIVATE LINKER:--stack,8388608)
endfunction()

# pleat_program(NAME [USES modules...] [LINKS libraries...]) makes a program in build/bin of this folder's C++ files.
function(pleat_program name)
  cmake_parse_arguments(ARG "" "" "USES;LINKS" ${ARGN})
  pleat_sources(ARG_SOURCES *.cpp)
  list(TRANSFORM ARG_USES PREPEND pleat_)
  add_executable(${name} ${ARG_SOURCES})
  if(WIN32)
    pleat_windows_program(${name})
  endif()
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
