# The simulated clients of fleet.py.
pleat_program(fleet_load SOURCES fleet_load.cpp USES protocol unitfile)
