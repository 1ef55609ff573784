pleat_module(daemon
  SOURCES daemon.cpp device_watch.cpp errands.cpp supervisor.cpp
  USES base config control crypto engine host io runner sandbox store)
