pleat_module(config USES base io net option_xml LINKS pleat::pugixml)
