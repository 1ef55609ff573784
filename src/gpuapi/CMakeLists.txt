pleat_module(gpuapi SOURCES cuda_hip.cpp icd.cpp identity.cpp opencl.cpp USES base LINKS ${CMAKE_DL_LIBS})
