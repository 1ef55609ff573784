pleat_module(runner USES archive base config coreapi crypto engine host io net protocol sandbox unitfile)
