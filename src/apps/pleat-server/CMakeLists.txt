pleat_program(pleat-server SOURCES main.cpp serve.cpp USES server)
