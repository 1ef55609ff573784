pleat_module(config
  SOURCES config.cpp lookup.cpp option_file.cpp options.cpp settings.cpp
          control_options.cpp desktop_options.cpp service_options.cpp web_options.cpp
  USES base
  LINKS pleat::pugixml)
