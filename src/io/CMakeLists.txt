pleat_module(io SOURCES file_lock.cpp library_path.cpp process.cpp USES base)
