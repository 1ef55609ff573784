#include <cstring>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

#include "pleat/base/text.h"
#include "pleat/host/machine/system.h"

namespace pleat::host {

#if defined(__x86_64__) || defined(__i386__)
namespace {

struct Registers {
  std::uint32_t eax = 0;
  std::uint32_t ebx = 0;
  std::uint32_t ecx = 0;
  std::uint32_t edx = 0;
};

Registers cpuid(std::uint32_t leaf) {
  Registers out;
  __get_cpuid_count(leaf, 0, &out.eax, &out.ebx, &out.ecx, &out.edx);
  return out;
}

std::string as_text(std::initializer_list<std::uint32_t> words) {
  std::string text(words.size() * sizeof(std::uint32_t), '\0');
  std::memcpy(text.data(), words.begin(), text.size());
  return text.substr(0, text.find('\0'));
}

std::uint64_t combine(std::uint32_t high, std::uint32_t low) {
  return std::uint64_t{high} << 32 | low;
}

}  // namespace

Cpu describe_cpu() {
  const Registers vendor = cpuid(0);
  const Registers basic = cpuid(1);
  const Registers extended = cpuid(7);
  const Registers amd = cpuid(0x80000001);
  std::string brand;
  for (const std::uint32_t leaf : {0x80000002, 0x80000003, 0x80000004}) {
    const Registers part = cpuid(leaf);
    brand += as_text({part.eax, part.ebx, part.ecx, part.edx});
  }
  const std::uint32_t family = basic.eax >> 8 & 0xf;
  const std::uint32_t high_model = family == 6 || family == 15 ? basic.eax >> 12 & 0xf0 : 0;
  return {.architecture = sizeof(void*) == 8 ? "amd64" : "x86",
          .vendor = as_text({vendor.ebx, vendor.edx, vendor.ecx}),
          .brand = std::string(trim(brand)),
          .signature = basic.eax,
          .family = family + (family == 15 ? basic.eax >> 20 & 0xff : 0),
          .model = high_model | (basic.eax >> 4 & 0xf),
          .stepping = basic.eax & 0xf,
          .features = combine(basic.ecx, basic.edx),
          .extended_features = combine(extended.ecx, extended.ebx),
          .features_80000001 = combine(amd.ecx, amd.edx)};
}
#else
Cpu describe_cpu() {
  return {.architecture = "arm64", .vendor = "ARM", .brand = "ARM"};
}
#endif

}  // namespace pleat::host
