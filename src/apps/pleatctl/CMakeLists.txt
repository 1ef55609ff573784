pleat_program(pleatctl
  SOURCES bundled.cpp daemon_commands.cpp demo_command.cpp doctor_command.cpp join_command.cpp log_command.cpp
          log_reader.cpp main.cpp run_command.cpp target.cpp terminal.cpp top_command.cpp
  USES control doctor runner unitfile)
