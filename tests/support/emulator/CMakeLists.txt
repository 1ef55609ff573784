# The fast path's plugin and transforms on an emulated card. In emulated_fast_path.so the host's compiler builds the
# kernels, and they run. In compiled_fast_path.so the real NVRTC builds them for a card, and they are only loaded.
find_package(Boost 1.81 REQUIRED COMPONENTS context)
file(GLOB nvrtc ${PLEAT_OPENMM_PREFIX}/lib/libnvrtc.so.[0-9][0-9])

add_library(emulated_card OBJECT driver.cpp threads.cpp)
target_link_libraries(emulated_card PUBLIC pleat_fast_path_objects Boost::context ${CMAKE_DL_LIBS})
target_precompile_headers(emulated_card REUSE_FROM pleat_headers)

add_library(emulated_fast_path MODULE host_compiler.cpp)
target_precompile_headers(emulated_fast_path REUSE_FROM pleat_headers)
target_compile_definitions(emulated_fast_path PRIVATE EMULATOR_COMPILER="${CMAKE_CXX_COMPILER}"
  EMULATOR_SOURCE="${CMAKE_CURRENT_SOURCE_DIR}" EMULATOR_CACHE="${PROJECT_BINARY_DIR}/emulator-cache")
add_library(compiled_fast_path MODULE)
target_link_libraries(compiled_fast_path PRIVATE ${nvrtc})

foreach(plugin emulated_fast_path compiled_fast_path)
  target_link_libraries(${plugin} PRIVATE emulated_card pleat_fast_path_objects pleat_fast_path_compiler
                        pleat_fast_path_transforms)
  # Its calls must reach the emulator even in a process that has loaded a driver.
  target_link_options(${plugin} PRIVATE LINKER:-Bsymbolic)
  set_target_properties(${plugin} PROPERTIES PREFIX "")
endforeach()
add_dependencies(compiled_fast_path pleat_fast_path_cufft)
