pleat_module(store SOURCES database.cpp USES base engine LINKS SQLiteCpp SQLite::SQLite3)
