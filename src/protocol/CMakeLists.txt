pleat_module(protocol SOURCES codec.cpp envelopes.cpp messages.cpp payload.cpp steps.cpp USES base crypto)
