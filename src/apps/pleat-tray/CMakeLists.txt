pleat_program(pleat-tray USES base config control engine host io)
set_target_properties(pleat-tray PROPERTIES WIN32_EXECUTABLE ON)

set(drawing ${PROJECT_SOURCE_DIR}/packaging/desktop/pleat.svg)
set(draw ${PROJECT_SOURCE_DIR}/packaging/windows/icons)
add_custom_command(OUTPUT folding.ico resting.ico trouble.ico
  COMMAND ${draw} ${drawing} .
  DEPENDS ${draw} ${drawing}
  COMMENT "Drawing the icons" VERBATIM)
target_sources(pleat-tray PRIVATE icons.rc)
target_include_directories(pleat-tray PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
set_source_files_properties(icons.rc PROPERTIES OBJECT_DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/folding.ico)
