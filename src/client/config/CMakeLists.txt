pleat_module(config USES base io option_xml LINKS pleat::pugixml)
