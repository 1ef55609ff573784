pleat_program(pleatctl
  SOURCES bundled.cpp demo_command.cpp doctor_command.cpp main.cpp run_command.cpp
  USES control doctor runner unitfile)
