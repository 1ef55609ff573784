# Finds the system's libraries. A conda environment holds its own OpenSSL, bzip2 and SQLite, which must not be found.
list(APPEND CMAKE_IGNORE_PREFIX_PATH ${PLEAT_OPENMM_PREFIX} $ENV{CONDA_PREFIX})

find_package(Threads REQUIRED)
find_package(Boost 1.81 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json 3.11 REQUIRED)
find_package(OpenSSL 3 REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(SQLiteCpp REQUIRED)

# Defines pleat::NAME. Programs link the shared library, so that fixes arrive through the distribution. A program with
# the property PLEAT_SELF_CONTAINED (the core, which runs on hosts that we do not control) links the static one.
# So does one with PLEAT_PORTABLE (the tarball's), except that it shares libcrypto and zlib with the host's libssl and libcurl.
function(pleat_find_library name)
  find_library(PLEAT_${name}_SHARED lib${name}.so REQUIRED)
  find_library(PLEAT_${name}_STATIC lib${name}.a REQUIRED)
  add_library(pleat::${name} INTERFACE IMPORTED)
  set(static "$<BOOL:$<TARGET_PROPERTY:PLEAT_SELF_CONTAINED>>")
  if(NOT name MATCHES "^(crypto|z)$")
    set(static "$<OR:${static},$<BOOL:$<TARGET_PROPERTY:PLEAT_PORTABLE>>>")
  endif()
  target_link_libraries(pleat::${name} INTERFACE "$<IF:${static},${PLEAT_${name}_STATIC},${PLEAT_${name}_SHARED}>")
endfunction()

foreach(library archive bz2 crypto expat pugixml z)
  pleat_find_library(${library})
endforeach()
