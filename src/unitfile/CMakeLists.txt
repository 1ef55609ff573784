pleat_module(unitfile
  SOURCES codec.cpp container.cpp inputs.cpp result.cpp settings.cpp unit.cpp
  USES archive base config coreapi crypto)
