find_package(OpenSSL 3 REQUIRED)
pleat_module(net USES base LINKS Boost::headers CURL::libcurl OpenSSL::SSL)
# Beast is slow to optimise.
set_source_files_properties(http_server.cpp PROPERTIES COMPILE_OPTIONS -O1)
