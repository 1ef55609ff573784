// What the listings of all three APIs share.
#pragma once

#include <initializer_list>
#include <map>
#include <string>

#include <dlfcn.h>

#include "pleat/base/error.h"
#include "pleat/system/gpuapi/listing.h"

namespace pleat::gpuapi {

/// A driver's library. Never closed, because drivers leave threads and exit handlers behind.
class Library {
 public:
  /// Opens the first of `names` that exists.
  explicit Library(std::initializer_list<const char*> names) {
    for (const char* name : names) {
      handle_ = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
      if (handle_ != nullptr) {
        name_ = name;
        return;
      }
      const std::string error = dlerror();
      // The message starts with the file at fault, which may be a dependency.
      if (!error.starts_with(fmt::format("{}: cannot open shared object file: No such file", name))) {
        failure_ = {.error = fmt::format("{} cannot load: {}", name, error), .load_failed = true};
        return;
      }
    }
    failure_ = {.error = fmt::format("{} is not installed", *names.begin()), .library_missing = true};
  }

  explicit operator bool() const { return handle_ != nullptr; }
  const Listing& failure() const { return failure_; }

  template <typename Function>
  Function* find(const std::string& symbol) const {
    return reinterpret_cast<Function*>(dlsym(handle_, symbol.c_str()));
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
  void* handle_ = nullptr;
  std::string name_;
  Listing failure_;
};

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
