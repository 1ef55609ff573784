# libFuzzer needs clang, so this is a project of its own: packaging/quickstart fuzz builds it in build-fuzz/.
cmake_minimum_required(VERSION 3.25)
project(PleatFuzz LANGUAGES CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(harness
  base_targets.cpp control_targets.cpp file_targets.cpp local_targets.cpp main.cpp mutator.cpp protocol_targets.cpp
  lab_targets.cpp)
include_directories(${root} ${root}/include ${root}/src/client/config ${root}/src/client/control ${root}/src/host
                    ${root}/src/client/engine ${root}/src/server)

if(NOT PROJECT_IS_TOP_LEVEL)
  # Never built. It tells linters and editors how to read the harness.
  add_library(pleat_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${harness})
  return()
endif()

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
option(PLEAT_FUZZ_THOROUGH "Optimise and trace comparisons, which suits long runs but builds slowly" OFF)
if(PLEAT_FUZZ_THOROUGH)
  set(effort -O1)
else()
  set(effort -O0 -fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
endif()

# Each group is compiled as one file, since the headers cost more than the code. The group json takes all
# users of JSON from the others.
set(json
  base/json client/control/status/status_json contracts/coreapi/channel contracts/coreapi/manifest
  contracts/coreapi/viewer contracts/protocol/codec contracts/protocol/envelopes contracts/protocol/steps
  contracts/protocol/lab_news contracts/protocol/statements contracts/unitfile/codec)
set(formats
  base/archive/* base/crypto/* contracts/protocol/* contracts/unitfile/*
  server/formats/cif server/formats/pdb server/formats/xtc server/results/run_physics server/results/state_survey)
set(local
  base/clock base/content base/encoding base/error base/format_library base/lines base/stream base/text
  base/version base/whole_number contracts/coreapi/launch system/clock/linux/* system/files/files system/files/linux/*
  system/gpuapi/identity system/io/addresses system/io/linux/conventions system/io/linux/this_process system/net/url
  host/desktop/linux/local_zone host/gpus/findings host/gpus/probe_child host/machine/cpu host/machine/linux/*
  host/sensors/linux/power_supply)
set(commands
  base/option_xml/* client/config/* client/config/options/* client/config/editing/elements
  client/config/editing/rewrite client/config/editing/shown
  client/control/commands client/control/access/access client/control/status/* client/control/v7/*
  client/engine/status client/engine/units/stage)
set(serving apps/pleat-server/serve_settings server/api/address)

add_executable(pleat_fuzz)
foreach(group formats local commands serving json harness)
  if(NOT group STREQUAL "harness")
    list(TRANSFORM ${group} REPLACE ".+" "${root}/src/\\0.cpp")
    file(GLOB ${group} CONFIGURE_DEPENDS ${${group}})
  endif()
  target_sources(pleat_fuzz PRIVATE ${${group}})
  set_source_files_properties(${${group}} PROPERTIES UNITY_GROUP ${group})
endforeach()
set_target_properties(pleat_fuzz PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)

set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize=vptr -fno-sanitize-recover=all)
target_compile_options(pleat_fuzz PRIVATE ${sanitizers} ${effort} -gline-tables-only -ffunction-sections)
target_compile_definitions(pleat_fuzz PRIVATE _GLIBCXX_ASSERTIONS PLEAT_VERSION="0")
# Dropping unused functions spares building what they call, such as the event loop.
target_link_options(pleat_fuzz PRIVATE ${sanitizers} LINKER:--gc-sections,-z,start-stop-gc)
target_link_libraries(pleat_fuzz PRIVATE archive bz2 crypto curl expat pugixml systemd z)
