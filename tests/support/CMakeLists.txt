add_library(pleat_test_support INTERFACE)
target_include_directories(pleat_test_support INTERFACE ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(pleat_test_support INTERFACE pleat_base)
target_compile_definitions(pleat_test_support INTERFACE PLEAT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

add_executable(confined_run confined_run.cpp)
target_link_libraries(confined_run PRIVATE pleat_sandbox)
target_precompile_headers(confined_run REUSE_FROM pleat_headers)

add_executable(doctor_with_core doctor_with_core.cpp ${PROJECT_SOURCE_DIR}/src/apps/pleatctl/doctor_command.cpp)
target_include_directories(doctor_with_core PRIVATE ${PROJECT_SOURCE_DIR}/src/apps/pleatctl)
target_link_libraries(doctor_with_core PRIVATE pleat_doctor)
target_precompile_headers(doctor_with_core REUSE_FROM pleat_headers)

add_subdirectory(drivers)

# A sanitizer's own system calls would be mistaken for the hostile core's.
add_executable(hostile_core hostile_core.c)
set_target_properties(hostile_core PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Werror;-O0" LINK_OPTIONS "")
target_compile_definitions(hostile_core PRIVATE _GNU_SOURCE)

foreach(preloaded killed_midway shifted_date)
  add_library(${preloaded} MODULE ${preloaded}.c)
  set_target_properties(${preloaded} PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Werror;-fPIC" LINK_OPTIONS "")
  target_compile_definitions(${preloaded} PRIVATE _GNU_SOURCE)
endforeach()

add_executable(without_landlock without_landlock.c)
target_link_libraries(without_landlock PRIVATE seccomp)

if(PLEAT_BUILD_CORE)
  add_subdirectory(emulator)
  add_subdirectory(openmm)
endif()
