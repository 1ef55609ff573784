find_library(PLEAT_SYSTEMD_LIBRARY systemd REQUIRED)

pleat_module(host USES base coreapi gpuapi io LINKS ${PLEAT_SYSTEMD_LIBRARY})
