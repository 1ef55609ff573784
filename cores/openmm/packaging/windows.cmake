# The core for Windows. It has one variant, and needs no launcher, since its DLLs lie beside it.
set(prefix ${PLEAT_OPENMM_PREFIX})
if(NOT EXISTS "${prefix}/bin/OpenMM.dll")
  message(FATAL_ERROR "The core needs OpenMM for Windows, but '${prefix}' has no bin/OpenMM.dll. Set "
                      "PLEAT_OPENMM_PREFIX to what packaging/windows/openmm prints, or set PLEAT_BUILD_CORE=OFF.")
endif()
find_program(PLEAT_PYTHON python3 REQUIRED)

pleat_core_sources(pleat_core)
pleat_windows_program(pleat_core)
target_compile_definitions(pleat_core PRIVATE PLEAT_PLUGIN_FILE="OpenMM{}.dll")
target_include_directories(pleat_core SYSTEM PRIVATE ${prefix}/include)
target_link_libraries(pleat_core PRIVATE ${prefix}/lib/libOpenMM.dll.a ${prefix}/lib/libxdrfile.a)

set(folder ${PROJECT_BINARY_DIR}/cores/pleat-core-${PROJECT_VERSION}-slim-win64)
add_custom_command(OUTPUT ${folder}/core.json
  COMMAND ${PLEAT_PYTHON} -I ${CMAKE_CURRENT_SOURCE_DIR}/packaging/stage.py stage-windows ${folder}
          --prefix ${prefix} --version ${PROJECT_VERSION} --variant slim --strip ${CMAKE_STRIP}
          --program $<TARGET_FILE:pleat_core> --libraries ${PLEAT_WINDOWS_LIBRARIES} --mingw ${PLEAT_MINGW}
  DEPENDS packaging/stage.py pleat_core
  COMMENT "Staging the slim core" VERBATIM)
pleat_core_targets(slim ${folder} ${PLEAT_PYTHON} ALL)
