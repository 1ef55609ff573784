find_package(EXPAT REQUIRED)
find_package(PostgreSQL 14 REQUIRED)
pleat_module(server
  SOURCES add_project.cpp backup.cpp bucket.cpp collect.cpp core_choice.cpp core_publishing.cpp dispatch.cpp
          export.cpp export_folder.cpp flood.cpp keyring.cpp matching.cpp openmm_xml.cpp payload_store.cpp pdb.cpp
          public_status.cpp result_check.cpp sealing.cpp service.cpp settlement.cpp shelf.cpp site.cpp status.cpp
          transfers.cpp trial.cpp xtc.cpp
          checksums.cpp clone_export.cpp dynamics.cpp examination.cpp export_pieces.cpp founding.cpp growing_file.cpp
          output_check.cpp physics_check.cpp recovery.cpp result_tables.cpp state_copy.cpp state_survey.cpp
          trajectory.cpp trr.cpp xml_stream.cpp
          database/attempts.cpp database/catalog.cpp database/hosts.cpp database/pool.cpp database/postgres.cpp
          database/schema.cpp database/sqlite.cpp database/tables.cpp database/units.cpp
  USES archive base coreapi crypto io net protocol unitfile
  LINKS CURL::libcurl EXPAT::EXPAT PostgreSQL::PostgreSQL SQLiteCpp)
