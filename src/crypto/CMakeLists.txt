pleat_module(crypto SOURCES certificate.cpp hash.cpp key.cpp USES base LINKS pleat::crypto ${CMAKE_DL_LIBS})
