pleat_module(control USES base config coreapi engine gpuapi host io net)
