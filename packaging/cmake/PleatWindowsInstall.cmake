# The target client is the programs in bin/ with their DLLs, and the target installer packs them.
set(tools ${PROJECT_SOURCE_DIR}/packaging/windows)

add_custom_target(client ALL
  COMMAND ${tools}/dlls ${PROJECT_BINARY_DIR}/bin $<TARGET_FILE:pleatd> $<TARGET_FILE:pleatctl> $<TARGET_FILE:pleat-tray>
          -- ${PLEAT_WINDOWS_LIBRARIES}/bin ${PLEAT_MINGW}/x86_64-w64-mingw32/lib
  COMMENT "Copying the client's DLLs" VERBATIM)

add_custom_command(OUTPUT pleat-${PROJECT_VERSION}-setup.exe
  COMMAND ${tools}/installer ${PROJECT_BINARY_DIR} ${PROJECT_VERSION} ${PLEAT_WINDOWS_LIBRARIES} ${CMAKE_STRIP}
  DEPENDS ${tools}/installer ${tools}/installer.nsi client pleatd pleatctl pleat-tray
  COMMENT "Packing the installer" VERBATIM)
add_custom_target(installer ALL DEPENDS pleat-${PROJECT_VERSION}-setup.exe)
