# Builds the parts of OpenMM that the Windows core uses, and xdrfile. packaging/windows/openmm runs this.
# OpenMM's own build knows only Visual C++ on Windows, and compiles each file by itself at -O3.
cmake_minimum_required(VERSION 3.25)
project(OpenMMForWindows C CXX)

set(CMAKE_CXX_STANDARD 11)
set(CMAKE_SHARED_LIBRARY_PREFIX "")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
string(REPLACE . ";" version ${OPENMM_VERSION})
list(POP_FRONT version major minor build)
add_compile_definitions(NDEBUG WIN32 NOMINMAX= _USE_MATH_DEFINES= LEPTON_USE_JIT ASMJIT_STATIC ASMJIT_NO_FOREIGN
  OPENMM_MAJOR_VERSION=${major} OPENMM_MINOR_VERSION=${minor} OPENMM_BUILD_VERSION=${build})
# GCC keeps AVX registers on the stack as if it were aligned to 32 bytes, which on Windows it is not.
add_compile_options(-w -Wa,-muse-unaligned-vector-move -Wa,-mbig-obj -ffile-prefix-map=${OPENMM}=openmm)
add_link_options(-s LINKER:--no-insert-timestamp)
link_libraries(-l:libwinpthread.a)

file(GLOB libraries ${OPENMM}/libraries/*/include)
list(FILTER libraries EXCLUDE REGEX /pthreads/)
include_directories(${libraries} ${OPENMM}/libraries/asmjit ${OPENMM}/olla/include ${OPENMM}/openmmapi/include
  ${OPENMM}/serialization/include ${OPENMM}/platforms/reference/include)

# part(NAME OPTIONS ... FILES PATTERN... [APART FILE...]) compiles the files as one, except those that clash with others.
function(part name)
  cmake_parse_arguments(PARSE_ARGV 1 part "" "" "OPTIONS;FILES;APART")
  list(TRANSFORM part_FILES PREPEND ${OPENMM}/)
  file(GLOB files ${part_FILES})
  add_library(${name} OBJECT ${files})
  target_compile_options(${name} PRIVATE ${part_OPTIONS})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON)
  if(part_APART)
    list(JOIN part_APART | names)
    list(FILTER files INCLUDE REGEX "/(${names})\\.cpp$")
    set_source_files_properties(${files} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  endif()
endfunction()

# kernels(TARGET FOLDER CLASS EXTENSION) gives the target a platform's kernels, as strings.
function(kernels target folder class extension)
  set(out ${PROJECT_BINARY_DIR}/kernels/${class})
  execute_process(COMMAND ${CMAKE_COMMAND} -DKERNEL_SOURCE_DIR=${OPENMM}/${folder}/src -DKERNELS_CPP=${out}.cpp
    -DKERNELS_H=${out}.h -DKERNEL_SOURCE_CLASS=${class} -DKERNEL_FILE_EXTENSION=${extension}
    -P ${OPENMM}/cmake_modules/EncodeKernelFiles.cmake COMMAND_ERROR_IS_FATAL ANY)
  target_sources(${target} PRIVATE ${out}.cpp)
endfunction()

part(api OPTIONS -O1 FILES olla/src/*.cpp openmmapi/src/*.cpp)
# Without WIN32 the proxies register themselves in a constructor. The DllMain that does it otherwise has the wrong type.
part(serialization OPTIONS -O1 -UWIN32 -DIEEE_8087 FILES serialization/src/*.cpp libraries/irrxml/src/*.cpp
  APART dtoa g_fmt)
part(reference OPTIONS -O2 FILES platforms/reference/src/*.cpp platforms/reference/src/*/*.cpp)
part(lepton OPTIONS -O2 FILES libraries/lepton/src/*.cpp APART CompiledVectorExpression)
part(asmjit OPTIONS -O1 FILES libraries/asmjit/asmjit/core/*.cpp libraries/asmjit/asmjit/x86/*.cpp)
part(numerics OPTIONS -O2 -DHAVE_SSE2=1 FILES libraries/csha1/src/*.cpp libraries/hilbert/src/*.cpp
  libraries/lbfgs/src/*.cpp libraries/quern/src/*.cpp libraries/sfmt/src/*.cpp libraries/vecmath/src/*.cpp)
set_target_properties(numerics PROPERTIES UNITY_BUILD OFF)
add_library(OpenMM SHARED)
target_link_libraries(OpenMM PRIVATE api serialization reference lepton asmjit numerics)

# The objects for newer processors are linked last, so that of each inline function the copy that runs anywhere is kept.
part(cpu OPTIONS -O3 -msse4.1 FILES platforms/cpu/src/*.cpp
  APART CpuNonbondedForceFvec CpuNonbondedForceVec4 CpuNonbondedForceAvx CpuCustomNonbondedForceAvx CpuNonbondedForceAvx2)
target_include_directories(cpu PRIVATE ${OPENMM}/platforms/cpu/include)
set(cpu ${OPENMM}/platforms/cpu/src)
set_property(SOURCE ${cpu}/CpuNonbondedForceAvx.cpp ${cpu}/CpuCustomNonbondedForceAvx.cpp PROPERTY COMPILE_OPTIONS -mavx)
set_property(SOURCE ${cpu}/CpuNonbondedForceAvx2.cpp PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
add_library(OpenMMCPU SHARED)
target_link_libraries(OpenMMCPU PRIVATE cpu OpenMM)

part(pme OPTIONS -O3 -msse4.1 FILES plugins/cpupme/src/*.cpp)
target_include_directories(pme PRIVATE ${OPENMM}/plugins/cpupme/include)
add_library(OpenMMPME SHARED)
target_link_libraries(OpenMMPME PRIVATE pme OpenMM)

part(common OPTIONS -O1 FILES platforms/common/src/*.cpp APART ExpressionUtilities)
part(opencl OPTIONS -O1 FILES platforms/opencl/src/*.cpp APART OpenCLNonbondedUtilities)
kernels(common platforms/common CommonKernelSources cc)
kernels(opencl platforms/opencl OpenCLKernelSources cl)
foreach(target common opencl)
  target_include_directories(${target} PRIVATE ${OPENMM}/platforms/common/include ${OPENMM}/platforms/opencl/include
    ${OPENMM}/platforms/opencl/src ${PROJECT_BINARY_DIR}/kernels ${OPENCL}/include)
endforeach()
add_library(OpenMMOpenCL SHARED)
target_link_libraries(OpenMMOpenCL PRIVATE common opencl OpenMM ${OPENCL}/libOpenCL.a)

add_library(xdrfile STATIC ${XDRFILE}/src/xdrfile.c ${XDRFILE}/src/xdrfile_trr.c ${XDRFILE}/src/xdrfile_xtc.c)
target_include_directories(xdrfile PRIVATE ${XDRFILE}/include)
target_compile_options(xdrfile PRIVATE -O2 -std=gnu11)

install(TARGETS OpenMM xdrfile)
install(TARGETS OpenMMCPU OpenMMPME OpenMMOpenCL RUNTIME DESTINATION lib/plugins)
install(DIRECTORY ${OPENMM}/olla/include/ ${OPENMM}/openmmapi/include/ ${OPENMM}/serialization/include/
  ${OPENMM}/libraries/lepton/include/ ${OPENMM}/libraries/sfmt/include/ DESTINATION include)
install(DIRECTORY ${OPENMM}/platforms/reference/include/ DESTINATION include/openmm/reference)
install(DIRECTORY ${XDRFILE}/include/ DESTINATION include/xdrfile)
install(DIRECTORY ${OPENMM}/docs-source/licenses/ DESTINATION licences/openmm)
# A core's manifest is derived from these.
install(DIRECTORY ${OPENMM}/serialization/src/ DESTINATION share/serialization FILES_MATCHING PATTERN *Prox*.cpp)
file(WRITE ${PROJECT_BINARY_DIR}/version.txt ${OPENMM_VERSION})
install(FILES ${PROJECT_BINARY_DIR}/version.txt DESTINATION share)
