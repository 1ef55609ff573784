pleat_module(archive SOURCES compression.cpp tar.cpp USES base LINKS pleat::archive pleat::bz2 pleat::z)
