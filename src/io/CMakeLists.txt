pleat_module(io
  SOURCES event_loop.cpp file_lock.cpp idle_memory.cpp library_path.cpp local_socket.cpp process.cpp tcp.cpp
          workers.cpp
  USES base
  LINKS Boost::headers)
