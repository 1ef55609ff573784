pleat_module(config SOURCES config.cpp option_file.cpp options.cpp settings.cpp USES base LINKS pleat::pugixml)
