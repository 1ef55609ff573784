pleat_module(config SOURCES option_file.cpp USES base LINKS pleat::pugixml)
