// What the listings of all three APIs share.
#pragma once

#include <map>
#include <string>

#include "pleat/base/error.h"
#include "pleat/system/gpuapi/listing.h"

namespace pleat::gpuapi {

enum class Runtime { kCuda, kHip, kOpenCl, kNvml };

/// A driver's library. Never closed, because drivers leave threads and exit handlers behind.
class Library {
 public:
  explicit Library(Runtime runtime);

  explicit operator bool() const { return handle_ != nullptr; }
  const Listing& failure() const { return failure_; }

  template <typename Function>
  Function* find(const std::string& symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

  template <typename Function>
  Function* require(const std::string& symbol) const {
    Function* function = find<Function>(symbol);
    if (function == nullptr) {
      throw Error("{} has no function {}", name_, symbol);
    }
    return function;
  }

 private:
  void* address_of(const std::string& symbol) const;

  void* handle_ = nullptr;
  std::string name_;
  Listing failure_;
};

/// For an OpenCL loader that lists no device.
Listing explain_no_devices();

/// Some drivers give every card of a model the same UUID, which then identifies none of them.
inline void drop_shared_uuids(std::vector<Device>& devices) {
  std::map<std::pair<int, std::string>, int> counts;
  for (const Device& device : devices) {
    ++counts[{device.platform_index, device.uuid}];
  }
  for (Device& device : devices) {
    if (counts[{device.platform_index, device.uuid}] > 1) {
      device.uuid.clear();
    }
  }
}

}  // namespace pleat::gpuapi
