find_package(PostgreSQL 14 REQUIRED)
pleat_module(server USES archive base coreapi crypto io net protocol unitfile LINKS CURL::libcurl PostgreSQL::PostgreSQL SQLiteCpp)
