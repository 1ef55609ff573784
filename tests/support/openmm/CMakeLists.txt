# Faults for the core's tests; tests/support/core.py puts them in place.
add_library(stand_in_platform MODULE stand_in_platform.cpp)
target_compile_options(stand_in_platform PRIVATE -O0 "SHELL:-idirafter ${PLEAT_OPENMM_PREFIX}/include")
# OpenMM does not install two headers that its own include. The plugin uses nothing from them.
file(CONFIGURE OUTPUT absent/tnt_array2d.h CONTENT "")
file(CONFIGURE OUTPUT absent/jama_cholesky.h CONTENT "namespace JAMA { template <class> class Cholesky {}; }\n")
target_include_directories(stand_in_platform SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/absent)
target_link_libraries(stand_in_platform PRIVATE ${CMAKE_DL_LIBS})

add_library(disk_faults MODULE disk_faults.c)
target_compile_definitions(disk_faults PRIVATE _GNU_SOURCE)
target_compile_options(disk_faults PRIVATE -fno-sanitize=all)
target_link_options(disk_faults PRIVATE -fno-sanitize=all)

set_target_properties(stand_in_platform disk_faults PROPERTIES PREFIX "")
