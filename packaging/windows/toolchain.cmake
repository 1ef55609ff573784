# Cross-compiles for 64-bit Windows. PLEAT_MINGW is the environment of packaging/environments/mingw.txt.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(CMAKE_TRY_COMPILE_PLATFORM_VARIABLES PLEAT_MINGW)

set(CMAKE_C_COMPILER ${PLEAT_MINGW}/bin/x86_64-w64-mingw32-gcc)
set(CMAKE_CXX_COMPILER ${PLEAT_MINGW}/bin/x86_64-w64-mingw32-g++)
set(CMAKE_RC_COMPILER ${PLEAT_MINGW}/bin/x86_64-w64-mingw32-windres)
set(CMAKE_RC_FLAGS_INIT "--preprocessor=${CMAKE_C_COMPILER} --preprocessor-arg=-E --preprocessor-arg=-xc --preprocessor-arg=-DRC_INVOKED")

# Nothing of this machine's is found, but for its programs. A build names its libraries in CMAKE_FIND_ROOT_PATH.
list(APPEND CMAKE_FIND_ROOT_PATH ${PLEAT_MINGW}/x86_64-w64-mingw32/sysroot/usr)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
