pleat_module(unitfile USES archive base coreapi crypto option_xml LINKS pleat::expat)
