pleat_module(store USES base engine LINKS SQLiteCpp SQLite::SQLite3)
