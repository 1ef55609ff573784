pleat_module(doctor USES base coreapi host sandbox)
set_source_files_properties(report_json.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
