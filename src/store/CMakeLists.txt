pleat_module(store SOURCES database.cpp slot_copy.cpp USES base engine LINKS SQLiteCpp SQLite::SQLite3)
