pleat_program(pleatd SOURCES main.cpp describe.cpp configure.cpp USES control daemon)
