pleat_module(protocol SOURCES codec.cpp envelopes.cpp messages.cpp payload.cpp steps.cpp USES base crypto)
# JSON templates are slow to optimise, and the time here goes into RSA.
set_source_files_properties(codec.cpp envelopes.cpp steps.cpp PROPERTIES COMPILE_OPTIONS -O1)
