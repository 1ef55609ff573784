# The OpenMM core. Each variant is staged as build/cores/pleat-core-VERSION-VARIANT/, which runs in place, and packed
# beside it. The targets are core-VARIANT-folder and core-VARIANT. For Windows the name ends in -win64.

# pleat_core_sources(NAME) makes the program, less OpenMM.
function(pleat_core_sources name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} EXCLUDE_FROM_ALL ${sources})
  target_include_directories(${name} PRIVATE . ${PROJECT_SOURCE_DIR}/cores)
  target_link_libraries(${name} PRIVATE pleat_gpuapi pleat_io pleat_unitfile)
  target_precompile_headers(${name} REUSE_FROM pleat_headers)
  pleat_batch(${name})
  set_target_properties(${name} PROPERTIES UNITY_BUILD_BATCH_SIZE 20)
endfunction()

# pleat_core_targets(VARIANT FOLDER PYTHON [ALL]) packs the folder, which another command must stage.
function(pleat_core_targets variant folder python)
  add_custom_command(OUTPUT ${folder}.tar.bz2
    COMMAND ${python} -I ${CMAKE_CURRENT_SOURCE_DIR}/packaging/stage.py pack ${folder}
    DEPENDS ${folder}/core.json
    COMMENT "Packing the ${variant} core" VERBATIM)
  add_custom_target(core-${variant}-folder DEPENDS ${folder}/core.json)
  add_custom_target(core-${variant} ${ARGN} DEPENDS ${folder}.tar.bz2)
  add_dependencies(core-${variant} core-${variant}-folder)
endfunction()

if(WIN32)
  include(packaging/windows.cmake)
  return()
endif()

# Plain C, so that it starts whatever libstdc++ the host has. A sanitizer would link that library in.
add_executable(pleat_core_launcher ${PROJECT_SOURCE_DIR}/src/system/core_launcher/launcher.c)
target_link_libraries(pleat_core_launcher PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(pleat_core_launcher PRIVATE _GNU_SOURCE)
target_compile_options(pleat_core_launcher PRIVATE -fno-sanitize=all)
target_link_options(pleat_core_launcher PRIVATE -fno-sanitize=all)

# pleat_core_program(NAME PREFIX) builds the program against the OpenMM in a conda environment.
function(pleat_core_program name prefix)
  foreach(file include/OpenMM.h lib/libOpenMM.so lib/libxdrfile.so lib/libstdc++.so.6 bin/python)
    if(NOT EXISTS "${prefix}/${file}")
      message(FATAL_ERROR "The core needs OpenMM and xdrfile from conda-forge, but '${prefix}' has no ${file}. "
                          "Run packaging/quickstart build, or set PLEAT_OPENMM_PREFIX to an environment made from "
                          "packaging/environments/cuda13.txt, or set PLEAT_BUILD_CORE=OFF.")
    endif()
  endforeach()
  pleat_core_sources(${name})
  target_compile_definitions(${name} PRIVATE PLEAT_PLUGIN_FILE="libOpenMM{}.so")
  # Last in the search, because the environment has its own headers for OpenSSL and others.
  target_compile_options(${name} PRIVATE "SHELL:-idirafter ${prefix}/include")
  # OpenMM needs symbols that the compiler's own libstdc++ may lack.
  target_link_libraries(${name} PRIVATE ${CMAKE_DL_LIBS}
    ${prefix}/lib/libOpenMM.so ${prefix}/lib/libxdrfile.so ${prefix}/lib/libstdc++.so.6 ${prefix}/lib/libgcc_s.so.1)
  if(PLEAT_SANITIZE)
    # The sanitizers wrap the XDR functions that xdrfile calls, and cannot find glibc's own, which are hidden.
    target_link_libraries(${name} PRIVATE -Wl,--no-as-needed -l:libtirpc.so.3 -Wl,--as-needed)
  endif()
  # A driver that has its own zlib or OpenSSL must not bind to the ones linked in here.
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  set_target_properties(${name} PROPERTIES
    PLEAT_SELF_CONTAINED ON BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/../lib")
endfunction()

# pleat_core_variant(VARIANT PROGRAM FAST_PATH PREFIX [ALL])
function(pleat_core_variant variant program fast_path prefix)
  set(folder ${PROJECT_BINARY_DIR}/cores/pleat-core-${PROJECT_VERSION}-${variant})
  set(stage ${prefix}/bin/python -I ${CMAKE_CURRENT_SOURCE_DIR}/packaging/stage.py)
  if(NOT PLEAT_SANITIZE)
    set(strip --strip ${CMAKE_STRIP})
  endif()
  if(NOT variant STREQUAL slim)
    set(cufft ${fast_path}_cufft)
    set(carried --cufft $<TARGET_FILE:${cufft}>)
  endif()
  add_custom_command(OUTPUT ${folder}/core.json
    COMMAND ${stage} stage ${folder} --prefix ${prefix} --version ${PROJECT_VERSION} --variant ${variant} ${strip}
            --launcher $<TARGET_FILE:pleat_core_launcher> --program $<TARGET_FILE:${program}>
            --fast-path $<TARGET_FILE:${fast_path}> ${carried}
    DEPENDS packaging/stage.py pleat_core_launcher ${program} ${fast_path} ${cufft}
    COMMENT "Staging the ${variant} core" VERBATIM)
  pleat_core_targets(${variant} ${folder} ${prefix}/bin/python ${ARGN})
endfunction()

pleat_core_program(pleat_core "${PLEAT_OPENMM_PREFIX}")
pleat_core_variant(slim pleat_core pleat_fast_path ${PLEAT_OPENMM_PREFIX} ALL)
pleat_core_variant(cuda13 pleat_core pleat_fast_path ${PLEAT_OPENMM_PREFIX})
if(PLEAT_OPENMM_CUDA12_PREFIX)
  pleat_core_program(pleat_core_cuda12 ${PLEAT_OPENMM_CUDA12_PREFIX})
  pleat_core_variant(cuda12 pleat_core_cuda12 pleat_fast_path_cuda12 ${PLEAT_OPENMM_CUDA12_PREFIX})
endif()

set(demo ${PROJECT_BINARY_DIR}/demo/villin)
add_custom_command(OUTPUT ${demo}/core.xml
  COMMAND ${PLEAT_OPENMM_PREFIX}/bin/python -I ${CMAKE_CURRENT_SOURCE_DIR}/packaging/prepare_demo.py
          ${PLEAT_OPENMM_PREFIX}/share/openmm/examples/python-examples/input.pdb ${demo}
  DEPENDS packaging/prepare_demo.py
  COMMENT "Preparing villin for the demo" VERBATIM)
add_custom_target(demo-inputs ALL DEPENDS ${demo}/core.xml)
