pleat_module(io USES base LINKS Boost::headers)
