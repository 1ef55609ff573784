pleat_module(gpuapi USES base LINKS ${CMAKE_DL_LIBS})
