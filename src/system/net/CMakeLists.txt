pleat_module(net USES base io LINKS Boost::headers CURL::libcurl OpenSSL::SSL)
# Beast and Asio are slow to optimise, and the bytes are moved by the kernel, OpenSSL and libcurl anyway.
target_compile_options(pleat_net PRIVATE -O0)
set_target_properties(pleat_net PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
