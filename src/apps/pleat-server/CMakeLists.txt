pleat_program(pleat-server SOURCES local_gpus.cpp main.cpp project_commands.cpp serve.cpp USES host server)
