find_package(EXPAT REQUIRED)
pleat_module(server
  SOURCES add_project.cpp collect.cpp core_choice.cpp core_publishing.cpp database.cpp dispatch.cpp export.cpp
          keyring.cpp openmm_xml.cpp payload_store.cpp pdb.cpp result_check.cpp service.cpp site.cpp status.cpp
          xtc.cpp
  USES archive base coreapi crypto net protocol unitfile
  LINKS EXPAT::EXPAT SQLiteCpp)
# The time goes into the libraries below, so optimising harder would only slow the build.
target_compile_options(pleat_server PRIVATE -O1)
