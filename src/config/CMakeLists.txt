pleat_module(config
  SOURCES config.cpp lookup.cpp option_file.cpp options.cpp overrides.cpp rewrite.cpp saving.cpp settings.cpp shown.cpp
          v7_options.cpp xml_slips.cpp xml_text.cpp
          control_options.cpp desktop_options.cpp service_options.cpp web_options.cpp
  USES base
  LINKS pleat::pugixml)
