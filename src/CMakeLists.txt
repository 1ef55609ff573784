# One folder a module. A module uses only modules of lower layers (docs/architecture.md).

# Layer 0
add_subdirectory(base)

# Layer 1
add_subdirectory(archive)
add_subdirectory(config)
add_subdirectory(coreapi)
add_subdirectory(crypto)
add_subdirectory(gpuapi)
add_subdirectory(io)

# Layer 2
add_subdirectory(host)
add_subdirectory(net)
add_subdirectory(protocol)
add_subdirectory(sandbox)
add_subdirectory(unitfile)

# Layer 3
add_subdirectory(doctor)
add_subdirectory(engine)

# Layer 4
add_subdirectory(control)
add_subdirectory(runner)
add_subdirectory(server)
add_subdirectory(store)

# Layer 5
add_subdirectory(web)

# Layer 6
add_subdirectory(daemon)

# Layer 7
add_subdirectory(apps)
