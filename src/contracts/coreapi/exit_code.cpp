#include "pleat/contracts/coreapi/exit_code.h"

#include <map>

namespace pleat::coreapi {

std::string_view exit_code_name(int code) {
  static const std::map<int, std::string_view> names{{0, "FAILED_1"},
                                                     {1, "FAILED_2"},
                                                     {97, "SMP_MISMATCH"},
                                                     {98, "CORE_RESTART"},
                                                     {99, "CORE_STARTUP_ERROR"},
                                                     {100, "FINISHED_UNIT"},
                                                     {101, "SPECIAL_EXIT"},
                                                     {102, "INTERRUPTED"},
                                                     {103, "CLIENT_DIED"},
                                                     {110, "CORE_OUTDATED"},
                                                     {111, "BAD_FILE_FORMAT"},
                                                     {112, "BAD_FRAME_CHECKSUM"},
                                                     {113, "BAD_CORE_FILES"},
                                                     {114, "BAD_WORK_UNIT"},
                                                     {115, "BAD_ARGUMENTS"},
                                                     {116, "MISSING_WORK_FILES"},
                                                     {117, "FILE_IO_ERROR"},
                                                     {118, "BAD_WORK_CHECKSUM"},
                                                     {119, "MALLOC_ERROR"},
                                                     {120, "CORE_IS_ABSENT"},
                                                     {121, "UNKNOWN_ERROR"},
                                                     {122, "UNSTABLE_MACHINE"},
                                                     {123, "EARLY_UNIT_END"},
                                                     {124, "GPU_MEMTEST_ERROR"},
                                                     {125, "GPU_INITIALIZATION_ERROR"},
                                                     {126, "GPU_UNAVAILABLE_ERROR"},
                                                     {127, "WU_STALLED"},
                                                     {255, "FAILED_3"}};
  const auto found = names.find(code);
  return found != names.end() ? found->second : "UNKNOWN_ENUM";
}

}  // namespace pleat::coreapi
