pleat_module(io SOURCES file_lock.cpp process.cpp USES base)
