pleat_module(io USES base LINKS Boost::headers $<$<PLATFORM_ID:Windows>:mswsock$<SEMICOLON>ntdll>)
