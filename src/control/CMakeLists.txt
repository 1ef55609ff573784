pleat_module(control
  SOURCES command_socket.cpp commands.cpp status_json.cpp status_text.cpp
  USES base engine io)
