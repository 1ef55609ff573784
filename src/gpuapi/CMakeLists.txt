pleat_module(gpuapi SOURCES cuda_hip.cpp icd.cpp identity.cpp nvml.cpp opencl.cpp USES base LINKS ${CMAKE_DL_LIBS})
