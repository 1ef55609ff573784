pleat_module(engine USES base config coreapi host net protocol)
