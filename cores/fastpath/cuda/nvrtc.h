// The part of NVRTC that is used. Its own header comes only with 50 MB of static libraries.
// NOLINTBEGIN(readability-identifier-naming)
#pragma once

#include <cstddef>

extern "C" {

struct NvrtcProgram;

// Each returns 0 for success.
int nvrtcVersion(int* major, int* minor);
int nvrtcCreateProgram(NvrtcProgram** program, const char* source, const char* name, int header_count,
                       const char* const* headers, const char* const* header_names);
int nvrtcCompileProgram(NvrtcProgram* program, int option_count, const char* const* options);
int nvrtcGetProgramLogSize(NvrtcProgram* program, std::size_t* bytes);
int nvrtcGetProgramLog(NvrtcProgram* program, char* log);
int nvrtcGetCUBINSize(NvrtcProgram* program, std::size_t* bytes);
int nvrtcGetCUBIN(NvrtcProgram* program, char* image);
int nvrtcDestroyProgram(NvrtcProgram** program);
}

// NOLINTEND(readability-identifier-naming)
