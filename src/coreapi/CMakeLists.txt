pleat_module(coreapi SOURCES channel.cpp exit_code.cpp launch.cpp manifest.cpp viewer.cpp USES base)
