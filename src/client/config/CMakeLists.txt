pleat_module(config USES base option_xml LINKS pleat::pugixml)
