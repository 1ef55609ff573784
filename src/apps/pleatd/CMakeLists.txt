pleat_program(pleatd SOURCES main.cpp USES daemon)
