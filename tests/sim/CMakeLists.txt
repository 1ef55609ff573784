pleat_test(simulation SOURCES simulation_test.cpp world.cpp USES engine)
pleat_test(rules SOURCES rules_test.cpp rule_parts_test.cpp USES engine net)
