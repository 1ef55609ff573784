pleat_module(archive USES base LINKS pleat::archive pleat::bz2 pleat::z)
