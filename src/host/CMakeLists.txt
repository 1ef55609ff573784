if(WIN32)
  set(system_libraries iphlpapi powrprof setupapi shlwapi)
else()
  find_library(PLEAT_SYSTEMD_LIBRARY systemd REQUIRED)
  set(system_libraries ${PLEAT_SYSTEMD_LIBRARY})
endif()

pleat_module(host USES base coreapi gpuapi io LINKS Boost::headers ${system_libraries})
