pleat_module(option_xml USES base LINKS pleat::pugixml)
