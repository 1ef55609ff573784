pleat_module(daemon
  SOURCES banner.cpp daemon.cpp device_watch.cpp file_watch.cpp housekeeping.cpp live_options.cpp purpose.cpp
          saved_pause.cpp
  USES base config control crypto engine host io runner sandbox store)

foreach(part desktop service sockets web work)
  add_subdirectory(${part})
endforeach()
