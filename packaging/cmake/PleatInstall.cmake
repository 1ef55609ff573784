# What `cmake --install` installs. The components client, server and cuda-core are the Debian packages. pleatctl finds
# the core and the demo relative to itself, so the folders are fixed rather than taken from GNUInstallDirs.
set(packaging ${PROJECT_SOURCE_DIR}/packaging)

# A unit names its programs in full, and the prefix may be chosen as late as `cmake --install --prefix`.
function(pleat_install_unit template destination component)
  install(CODE "
    get_filename_component(PREFIX \"\${CMAKE_INSTALL_PREFIX}\" ABSOLUTE)
    file(READ \"${template}\" unit)
    string(REPLACE \" \" \"\\\\x20\" escaped \"\${PREFIX}\")
    string(REPLACE [[@PREFIX@]] \"\${escaped}\" unit \"\${unit}\")
    file(WRITE \"\$ENV{DESTDIR}\${PREFIX}/${destination}\" \"\${unit}\")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${PREFIX}/${destination}\")" COMPONENT ${component})
endfunction()

# Installs a program, with a man page and shell completions made from its --help.
function(pleat_install_program name component)
  set(out ${PROJECT_BINARY_DIR}/manual)
  file(GLOB sources ${packaging}/manual/*)
  add_custom_command(OUTPUT ${out}/${name}.1 ${out}/${name}.bash ${out}/_${name} ${out}/${name}.fish
    COMMAND ${packaging}/manual/generate $<TARGET_FILE:${name}> ${out}
    DEPENDS ${name} ${sources}
    COMMENT "Writing the man page and completions of ${name}" VERBATIM)
  add_custom_target(${name}-manual ALL DEPENDS ${out}/${name}.1)
  install(TARGETS ${name} DESTINATION bin COMPONENT ${component})
  install(FILES ${out}/${name}.1 DESTINATION share/man/man1 COMPONENT ${component})
  install(FILES ${out}/${name}.bash DESTINATION share/bash-completion/completions RENAME ${name} COMPONENT ${component})
  install(FILES ${out}/_${name} DESTINATION share/zsh/site-functions COMPONENT ${component})
  install(FILES ${out}/${name}.fish DESTINATION share/fish/vendor_completions.d COMPONENT ${component})

  # The tarball's copy is the same objects with libarchive linked in, since the shared one drags in 30 MB of ICU.
  add_executable(${name}-portable EXCLUDE_FROM_ALL $<TARGET_OBJECTS:${name}>)
  target_link_libraries(${name}-portable PRIVATE $<TARGET_PROPERTY:${name},LINK_LIBRARIES>)
  # Parts of libarchive that are dropped name libraries that libcurl needs too, which ld would otherwise insist on.
  target_link_options(${name}-portable PRIVATE LINKER:--exclude-libs,ALL,--allow-shlib-undefined)
  set_target_properties(${name}-portable PROPERTIES
    PLEAT_PORTABLE ON LINKER_LANGUAGE CXX OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/portable)
  add_dependencies(package-inputs ${name}-manual ${name}-portable)
endfunction()

# All that packaging/package needs.
add_custom_target(package-inputs)

pleat_install_program(pleatd client)
pleat_install_program(pleatctl client)
pleat_install_program(pleat-idle client)
pleat_install_program(pleat-server server)

pleat_install_unit(${packaging}/systemd/pleat.service.in lib/systemd/system/pleat.service client)
pleat_install_unit(${packaging}/systemd/user.service.in lib/systemd/user/pleat.service client)
pleat_install_unit(${packaging}/systemd/pleat-server.service.in lib/systemd/system/pleat-server.service server)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME server)
install(PROGRAMS ${packaging}/systemd/certbot-hook DESTINATION libexec/pleat)
install(FILES ${packaging}/systemd/server-sysusers.conf DESTINATION lib/sysusers.d RENAME pleat-server.conf)
install(FILES config/serve.conf DESTINATION share/pleat)
install(FILES README.md DESTINATION share/doc/pleat-server)
install(DIRECTORY docs DESTINATION share/doc/pleat-server)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME client)
install(PROGRAMS ${packaging}/systemd/prepare-gpus DESTINATION libexec/pleat)
install(FILES ${packaging}/systemd/sysusers.conf DESTINATION lib/sysusers.d RENAME pleat.conf)
install(FILES ${packaging}/desktop/pleat.desktop DESTINATION share/applications)
install(FILES ${packaging}/desktop/pleat-idle.desktop DESTINATION etc/xdg/autostart)
install(FILES ${packaging}/desktop/pleat.svg DESTINATION share/icons/hicolor/scalable/apps)
install(FILES ${packaging}/desktop/pleat.rules DESTINATION share/polkit-1/rules.d RENAME 60-pleat.rules)
install(FILES config/config.xml DESTINATION share/pleat)
install(FILES README.md DESTINATION share/doc/pleat)
install(DIRECTORY docs DESTINATION share/doc/pleat)
install(DIRECTORY config/examples/ ${packaging}/cluster/ DESTINATION share/doc/pleat/examples USE_SOURCE_PERMISSIONS)

set(notices ${PROJECT_BINARY_DIR}/manual/third-party-notices.txt)
add_custom_command(OUTPUT ${notices}
  COMMAND ${packaging}/notices ${notices} ${PLEAT_NPM_PREFIX}
  DEPENDS ${packaging}/notices ${packaging}/environments/dashboard.npm LICENSE
  COMMENT "Collecting the third-party notices" VERBATIM)
add_custom_target(notices ALL DEPENDS ${notices})
add_dependencies(package-inputs notices)
install(FILES ${notices} DESTINATION share/doc/pleat)
install(FILES ${notices} DESTINATION share/doc/pleat-server COMPONENT server)

if(PLEAT_BUILD_CORE)
  set(core ${PROJECT_BINARY_DIR}/cores/pleat-core-${PROJECT_VERSION}-slim)
  install(DIRECTORY ${core} DESTINATION lib/pleat/cores USE_SOURCE_PERMISSIONS COMPONENT server)
  install(FILES ${core}.tar.bz2 DESTINATION lib/pleat/cores COMPONENT server)
  install(DIRECTORY ${PROJECT_BINARY_DIR}/demo DESTINATION share/pleat COMPONENT server)
  install(FILES ${PROJECT_BINARY_DIR}/cores/pleat-core-${PROJECT_VERSION}-cuda13.tar.bz2 DESTINATION lib/pleat/cores
          COMPONENT cuda-core EXCLUDE_FROM_ALL)
  add_dependencies(package-inputs core-slim core-cuda13 demo-inputs)
endif()
