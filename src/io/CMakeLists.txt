pleat_module(io
  SOURCES event_loop.cpp file_lock.cpp library_path.cpp local_socket.cpp process.cpp workers.cpp
  USES base
  LINKS Boost::headers)
