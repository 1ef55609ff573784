pleat_module(coreapi USES base)
