# The yardstick. It runs on the libraries of the staged core, so both sides of a comparison use the same OpenMM.
set(prefix ${PLEAT_OPENMM_PREFIX})
add_executable(bare_loop bare_loop.cpp)
target_precompile_headers(bare_loop REUSE_FROM pleat_headers)
target_compile_options(bare_loop PRIVATE "SHELL:-idirafter ${prefix}/include")
target_link_libraries(bare_loop PRIVATE pleat_base ${prefix}/lib/libOpenMM.so ${prefix}/lib/libstdc++.so.6
                      ${prefix}/lib/libgcc_s.so.1)
set_target_properties(bare_loop PROPERTIES SKIP_BUILD_RPATH ON)

# The simulated clients of fleet.py.
pleat_program(fleet_load SOURCES fleet_load.cpp USES protocol unitfile)
