# The wings and their modules. docs/architecture.md says what each is for, and packaging/layers.py which may use which.
foreach(module
    base base/archive base/crypto base/option_xml
    system/gpuapi system/io system/net system/sandbox
    contracts/coreapi contracts/protocol contracts/unitfile
    host
    client/config client/doctor client/engine client/control client/runner client/store client/web client/daemon
    apps/pleatctl apps/pleatd)
  add_subdirectory(${module})
endforeach()
if(WIN32)
  add_subdirectory(apps/pleat-tray)
else()
  add_subdirectory(server)
  add_subdirectory(apps/pleat-idle)
  add_subdirectory(apps/pleat-server)
endif()

# The client mostly waits, and -O1 takes much less time to build. There g++ takes a std::optional for uninitialised.
if(CMAKE_BUILD_TYPE STREQUAL Release AND NOT WIN32)
  foreach(module config control coreapi daemon doctor engine gpuapi host io runner sandbox store web)
    target_compile_options(pleat_${module} PRIVATE -O1 $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  endforeach()
endif()
