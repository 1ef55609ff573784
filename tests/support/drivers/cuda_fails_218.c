// Preloaded over a real NVIDIA driver, makes CUDA refuse every module as a driver that is too old does, with
// CUDA_ERROR_INVALID_PTX. OpenCL still works.
// NOLINTBEGIN(readability-identifier-naming)
int cuModuleLoadDataEx(void* module, const void* image, unsigned count, void* options, void* values) {
  return 218;
}

// OpenMM loads kernels from its cache with this one.
int cuModuleLoad(void* module, const char* file) {
  return 218;
}
// NOLINTEND(readability-identifier-naming)
