find_package(PostgreSQL 14 REQUIRED)
pleat_module(server USES archive base coreapi crypto io net protocol sandbox unitfile LINKS CURL::libcurl PostgreSQL::PostgreSQL SQLiteCpp)

# The server serves its API's description.
set(openapi ${PROJECT_SOURCE_DIR}/docs/openapi.yaml)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${openapi})
file(READ ${openapi} text)
file(CONFIGURE OUTPUT generated/openapi_text.h @ONLY
     CONTENT "#pragma once\ninline constexpr const char* kOpenApiText = R\"yaml(@text@)yaml\";\n")
target_include_directories(pleat_server SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
