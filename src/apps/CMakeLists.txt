add_subdirectory(pleat-idle)
add_subdirectory(pleat-server)
add_subdirectory(pleatctl)
add_subdirectory(pleatd)
