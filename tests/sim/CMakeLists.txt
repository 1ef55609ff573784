pleat_test(simulation SOURCES simulation_test.cpp world.cpp USES engine)
