pleat_find_library(expat)
pleat_module(unitfile USES archive base coreapi crypto option_xml LINKS pleat::expat)
