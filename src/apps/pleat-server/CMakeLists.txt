pleat_program(pleat-server SOURCES main.cpp project_commands.cpp serve.cpp USES server)
