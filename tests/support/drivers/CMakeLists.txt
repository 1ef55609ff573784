# Stand-ins for GPU drivers, which tests/support/drivers.py copies into a fake machine. They are loaded into programs
# that may or may not be sanitized, so they never are.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Werror;-Wno-unused-parameter" LINK_OPTIONS "")
set(CMAKE_C_FLAGS_RELEASE "")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_SKIP_BUILD_RPATH ON)
add_compile_definitions(_GNU_SOURCE CL_TARGET_OPENCL_VERSION=300)

add_custom_target(stand_in_drivers)
function(stand_in name)
  add_library(${name} SHARED ${ARGN})
  set_target_properties(${name} PROPERTIES PREFIX "")
  add_dependencies(stand_in_drivers ${name})
endfunction()

add_library(driver_script OBJECT script.c)
add_library(driver_opencl OBJECT opencl.c)
set(script $<TARGET_OBJECTS:driver_script>)
set(opencl $<TARGET_OBJECTS:driver_opencl> ${script})

stand_in(stand_in_cuda cuda.c ${script})
stand_in(stand_in_hip hip.c ${script})
stand_in(stand_in_opencl ${opencl})
# Without a soname of their own, they answer to whatever name they are copied to.
set_target_properties(stand_in_cuda stand_in_hip stand_in_opencl PROPERTIES NO_SONAME ON)
stand_in(cuda_fails_218 cuda_fails_218.c)
stand_in(hide_libraries hide_libraries.c)
stand_in(stand_in_nvml nvml.c)

# Two drivers are linked against libraries that no machine has.
stand_in(absent_dependency dependency.c)
stand_in(opencl_missing_dependency ${opencl} needs_dependency.c)
target_link_libraries(opencl_missing_dependency PRIVATE absent_dependency)

file(CONFIGURE OUTPUT future.map CONTENT "GLIBCXX_3.4.99 { global: *; };\n")
stand_in(future_libstdcxx dependency.c)
set_target_properties(future_libstdcxx PROPERTIES NO_SONAME ON)
target_link_options(future_libstdcxx PRIVATE
  LINKER:-soname,libstdc++.so.6,--version-script,${CMAKE_CURRENT_BINARY_DIR}/future.map)
stand_in(opencl_new_libstdcxx ${opencl} needs_dependency.c)
target_link_options(opencl_new_libstdcxx PRIVATE LINKER:-z,lazy,--no-as-needed $<TARGET_FILE:future_libstdcxx>)
add_dependencies(opencl_new_libstdcxx future_libstdcxx)
