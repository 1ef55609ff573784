pleat_module(host
  SOURCES diagnose.cpp drivers.cpp hardware.cpp merge.cpp plan.cpp probe.cpp probe_child.cpp system.cpp
  USES base coreapi gpuapi io)
