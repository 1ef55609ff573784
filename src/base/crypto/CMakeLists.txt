pleat_module(crypto USES base LINKS pleat::crypto ${CMAKE_DL_LIBS})
