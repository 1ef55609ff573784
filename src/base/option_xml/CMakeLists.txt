pleat_module(option_xml USES base LINKS Boost::headers pleat::pugixml)
