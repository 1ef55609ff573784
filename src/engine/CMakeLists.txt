pleat_module(engine
  SOURCES commands.cpp cores.cpp engine.cpp reconciler.cpp recovery.cpp runs.cpp scheduler.cpp slot_plan.cpp status.cpp
          transfers.cpp turn.cpp width.cpp
          calendar.cpp courtesy.cpp deadlines.cpp rules.cpp sensing.cpp thermostat.cpp
  USES base config coreapi protocol)
