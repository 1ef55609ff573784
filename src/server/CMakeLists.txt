find_package(PostgreSQL 14 REQUIRED)
pleat_module(server
  SOURCES add_project.cpp backup.cpp bucket.cpp checksums.cpp clone_export.cpp collect.cpp core_choice.cpp
          core_publishing.cpp dispatch.cpp examination.cpp export.cpp export_folder.cpp export_pieces.cpp flood.cpp
          founding.cpp growing_file.cpp keyring.cpp matching.cpp output_check.cpp payload_store.cpp pdb.cpp
          physics_check.cpp public_status.cpp recovery.cpp result_check.cpp result_tables.cpp run_physics.cpp
          sealing.cpp service.cpp settlement.cpp shelf.cpp site.cpp state_copy.cpp state_survey.cpp status.cpp
          trajectory.cpp transfers.cpp trial.cpp trr.cpp xtc.cpp
          database/attempts.cpp database/catalog.cpp database/hosts.cpp database/pool.cpp database/postgres.cpp
          database/schema.cpp database/sqlite.cpp database/tables.cpp database/units.cpp
  USES archive base coreapi crypto io net protocol unitfile
  LINKS CURL::libcurl PostgreSQL::PostgreSQL SQLiteCpp)
