pleat_module(protocol USES base crypto)
