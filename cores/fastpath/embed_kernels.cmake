# cmake -DOUTPUT=FILE -DFILES=LIST -P embed_kernels.cmake writes the definition of kernel_files().
set(entries "")
foreach(path IN LISTS FILES)
  cmake_path(GET path FILENAME name)
  file(READ ${path} text)
  string(APPEND entries "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
file(WRITE ${OUTPUT} "#include \"cuda/compiler.h\"
std::span<const pleat::fast::KernelFile> pleat::fast::kernel_files() {
static constexpr KernelFile kFiles[] = {\n${entries}};
return kFiles;
}\n")
