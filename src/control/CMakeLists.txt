pleat_module(control
  SOURCES access.cpp client.cpp command_socket.cpp commands.cpp feeds.cpp folding_commands.cpp history_format.cpp
          host_names.cpp option_commands.cpp pyon.cpp session.cpp session_commands.cpp shell.cpp status_json.cpp
          status_text.cpp v7_info.cpp v7_messages.cpp seldom_warnings.cpp words.cpp
  USES base config coreapi engine gpuapi host io)
