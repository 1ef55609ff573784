add_subdirectory(pleat-server)
