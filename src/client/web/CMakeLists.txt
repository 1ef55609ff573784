set(PLEAT_NPM_PREFIX "" CACHE PATH "What `packaging/npm dashboard` printed, for a build without the network")
file(GLOB page CONFIGURE_DEPENDS page/*.html page/*.css page/*.js page/*.svg)
add_custom_command(
  OUTPUT assets.cpp
  COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/embed assets.cpp "${PLEAT_NPM_PREFIX}" ${page}
  DEPENDS embed ${page} ${PROJECT_SOURCE_DIR}/packaging/environments/dashboard.npm
  COMMENT "Embedding the dashboard"
  VERBATIM)

pleat_module(web USES archive base config control coreapi crypto doctor engine host io net protocol runner)
target_sources(pleat_web PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/assets.cpp)
