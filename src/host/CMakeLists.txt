find_library(PLEAT_SYSTEMD_LIBRARY systemd REQUIRED)

pleat_module(host
  SOURCES diagnose.cpp drivers.cpp hardware.cpp merge.cpp plan.cpp probe.cpp probe_child.cpp system.cpp
          bus.cpp card_sensors.cpp desktop_idle.cpp logind.cpp power_supply.cpp programs.cpp sensor_child.cpp
          time_zone.cpp accounts.cpp
  USES base coreapi gpuapi io
  LINKS ${PLEAT_SYSTEMD_LIBRARY})
