pleat_module(control
  SOURCES access.cpp command_socket.cpp commands.cpp history_format.cpp status_json.cpp status_text.cpp
  USES base config engine io)
