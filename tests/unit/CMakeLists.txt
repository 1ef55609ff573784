# One program a module.
pleat_test(archive SOURCES archive_test.cpp USES archive)
pleat_test(base SOURCES base_test.cpp USES base LINKS rapidcheck)
pleat_test(coreapi SOURCES coreapi_test.cpp USES coreapi)
pleat_test(crypto SOURCES crypto_test.cpp USES crypto)
pleat_test(host SOURCES host_test.cpp USES host)
pleat_test(io SOURCES io_test.cpp USES io)
pleat_test(protocol SOURCES protocol_test.cpp USES protocol)
pleat_test(server SOURCES server_test.cpp USES server)
