# libFuzzer needs clang, so this is a project of its own: packaging/quickstart fuzz builds it in build-fuzz/.
cmake_minimum_required(VERSION 3.25)
project(PleatFuzz LANGUAGES CXX)

set(root ${CMAKE_CURRENT_SOURCE_DIR}/../..)
set(harness
  base_targets.cpp control_targets.cpp file_targets.cpp local_targets.cpp main.cpp mutator.cpp protocol_targets.cpp)
include_directories(${root} ${root}/include)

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

# Each group is compiled as one file, since the headers cost more than the code. The first holds all users of JSON.
set(json
  base/json control/status_json coreapi/channel coreapi/manifest coreapi/viewer protocol/codec protocol/envelopes
  protocol/steps unitfile/codec)
set(formats
  archive/compression archive/tar crypto/certificate crypto/hash crypto/key protocol/messages protocol/payload
  server/pdb server/run_physics server/state_survey server/xtc
  unitfile/container unitfile/result unitfile/settings unitfile/unit
  unitfile/integrator_xml unitfile/xml_numbers unitfile/xml_reader unitfile/xml_tree)
set(local
  base/clock base/content base/encoding base/error base/files base/format_library base/lines base/stream base/text
  base/version coreapi/launch gpuapi/identity host/accounts host/hardware host/power_supply host/probe_child host/system)
set(commands
  config/config config/control_options config/desktop_options config/lookup config/option_file config/options
  config/overrides config/rewrite config/service_options config/settings config/shown config/v7_options
  config/web_options config/xml_slips config/xml_text
  control/access control/commands control/feeds control/folding_commands control/history_format
  control/option_commands control/pyon control/session control/session_commands control/shell control/status_text
  control/v7_info control/v7_messages control/words)

add_executable(pleat_fuzz)
foreach(group json formats local commands harness)
  if(NOT group STREQUAL "harness")
    list(TRANSFORM ${group} REPLACE ".+" "${root}/src/\\0.cpp")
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
target_link_libraries(pleat_fuzz PRIVATE archive bz2 crypto expat pugixml systemd z)
