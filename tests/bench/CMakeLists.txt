# The simulated clients of fleet.py.
pleat_program(fleet_load USES protocol unitfile)
