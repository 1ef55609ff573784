# The fast path: an OpenMM platform with CUDA kernels of Pleat's own. docs/fast-path.md describes it.

file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
add_custom_command(OUTPUT kernel_files.cpp
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=kernel_files.cpp "-DFILES=${kernel_files}" -P ${CMAKE_CURRENT_SOURCE_DIR}/embed_kernels.cmake
  DEPENDS embed_kernels.cmake ${kernel_files}
  COMMENT "Embedding the fast path's kernels" VERBATIM)

# pleat_fast_path(NAME PREFIX) builds the plugin, and as NAME_cufft the library that takes cuFFT's place, against
# the OpenMM and CUDA in a conda environment.
function(pleat_fast_path name prefix)
  set(cuda ${prefix}/targets/x86_64-linux)
  file(GLOB nvrtc ${prefix}/lib/libnvrtc.so.[0-9][0-9])
  if(NOT EXISTS ${cuda}/include/cuda.h OR NOT EXISTS ${cuda}/lib/stubs/libcuda.so OR NOT nvrtc)
    message(FATAL_ERROR "The core needs OpenMM and CUDA's headers from conda-forge, but '${prefix}' lacks cuda.h, the "
                        "driver's stub or NVRTC. Run packaging/quickstart build, or set PLEAT_OPENMM_PREFIX to an "
                        "environment made from packaging/environments/cuda13.txt, or set PLEAT_BUILD_CORE=OFF.")
  endif()
  # OpenMM asks for cuFFT by this name, and for its functions in a version of the same name.
  file(GLOB cufft RELATIVE ${prefix}/lib ${prefix}/lib/libcufft.so.[0-9][0-9])
  file(CONFIGURE OUTPUT ${name}_cufft.map CONTENT "${cufft} { global: cufft*; local: *; };\n")

  # The tests link the same objects to an emulated card.
  file(GLOB plugin_sources CONFIGURE_DEPENDS cuda/device.cpp engine/*.cpp plugin/*.cpp model/*.cpp)
  add_library(${name}_compiler OBJECT EXCLUDE_FROM_ALL cuda/compiler.cpp cuda/driver.cpp kernel_files.cpp)
  add_library(${name}_objects OBJECT EXCLUDE_FROM_ALL ${plugin_sources})
  add_library(${name}_transforms OBJECT EXCLUDE_FROM_ALL transforms/cufft.cpp transforms/grid_transform.cpp)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  foreach(objects ${name}_compiler ${name}_objects ${name}_transforms)
    target_precompile_headers(${objects} REUSE_FROM pleat_headers)
    pleat_batch(${objects})
    set_target_properties(${objects} PROPERTIES UNITY_BUILD_BATCH_SIZE 13)
    target_include_directories(${objects} PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
    target_compile_options(${objects} PUBLIC "SHELL:-idirafter ${prefix}/include" "SHELL:-idirafter ${cuda}/include")
    target_link_libraries(${objects} PUBLIC pleat_base ${prefix}/lib/libOpenMM.so ${prefix}/lib/libstdc++.so.6
                          ${prefix}/lib/libgcc_s.so.1)
    target_link_options(${objects} PUBLIC LINKER:--exclude-libs,ALL)
  endforeach()

  add_library(${name} MODULE EXCLUDE_FROM_ALL)
  target_link_libraries(${name} PRIVATE ${name}_objects ${name}_compiler ${cuda}/lib/stubs/libcuda.so ${nvrtc})
  set_target_properties(${name} PROPERTIES BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN/..")

  add_library(${name}_cufft MODULE EXCLUDE_FROM_ALL)
  target_link_libraries(${name}_cufft PRIVATE ${name}_transforms ${name}_compiler ${cuda}/lib/stubs/libcuda.so ${nvrtc})
  target_link_options(${name}_cufft PRIVATE LINKER:-soname,${cufft}
                      LINKER:--version-script,${CMAKE_CURRENT_BINARY_DIR}/${name}_cufft.map)
  set_target_properties(${name}_cufft PROPERTIES PREFIX "" OUTPUT_NAME ${cufft} SUFFIX ""
                        BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH "$ORIGIN")
endfunction()

pleat_fast_path(pleat_fast_path "${PLEAT_OPENMM_PREFIX}")
if(PLEAT_OPENMM_CUDA12_PREFIX)
  pleat_fast_path(pleat_fast_path_cuda12 ${PLEAT_OPENMM_CUDA12_PREFIX})
endif()
