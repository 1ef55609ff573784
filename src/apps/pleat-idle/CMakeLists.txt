pleat_program(pleat-idle SOURCES main.cpp USES host)
