pleat_module(daemon USES base config control coreapi crypto engine host io net protocol runner sandbox store web)
