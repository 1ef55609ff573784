// A core gets the daemon's account with no privileges and at low integrity, so it can write only in the
// folders that are labelled for it, and cannot open the daemon, its pipe or its private files.
#include "pleat/system/sandbox/sandbox.h"

#include <array>

#include "pleat/system/io/confinement.h"
#include "pleat/system/io/ownership.h"
#include "pleat/system/windows/security.h"

namespace pleat::sandbox {
namespace {

class WellKnownSid {
 public:
  explicit WellKnownSid(WELL_KNOWN_SID_TYPE type) {
    DWORD size = sizeof words_;
    CreateWellKnownSid(type, nullptr, get(), &size);
  }

  PSID get() { return words_.data(); }

 private:
  std::array<DWORD, SECURITY_MAX_SID_SIZE / sizeof(DWORD)> words_{};
};

/// Empty if Windows refuses.
OsHandle restricted_token() {
  HANDLE handle = nullptr;
  if (OpenProcessToken(GetCurrentProcess(),
                       TOKEN_ADJUST_DEFAULT | TOKEN_ASSIGN_PRIMARY | TOKEN_DUPLICATE | TOKEN_QUERY,
                       &handle) == 0) {
    return {};
  }
  const OsHandle whole = windows::own(handle);
  // The last flag takes away an administrator's groups.
  if (CreateRestrictedToken(windows::raw(whole), DISABLE_MAX_PRIVILEGE | LUA_TOKEN, 0, nullptr, 0, nullptr, 0,
                            nullptr, &handle) == 0) {
    return {};
  }
  OsHandle token = windows::own(handle);
  WellKnownSid low(WinLowLabelSid);
  TOKEN_MANDATORY_LABEL level{{low.get(), SE_GROUP_INTEGRITY}};
  // An administrator's objects are by default that group's, and the core could then not open its own.
  const windows::Security own = windows::Security::for_owner_alone();
  TOKEN_DEFAULT_DACL objects{own.access_list()};
  const bool set =
      SetTokenInformation(handle, TokenDefaultDacl, &objects, sizeof objects) != 0 &&
      SetTokenInformation(handle, TokenIntegrityLevel, &level, sizeof level + GetLengthSid(low.get())) != 0;
  return set ? std::move(token) : OsHandle();
}

/// Only once, because the label spreads to all that the folder holds, and by then a core may have put links
/// there.
void open_to_cores(const fs::path& folder) {
  const windows::Security label = windows::Security::low_label();
  if (const DWORD code = label.has_label_of(folder) ? ERROR_SUCCESS : label.apply_to(folder)) {
    throw SystemError(
        windows::to_error(code),
        fmt::format("cannot let a core write in {}, which must be on NTFS and this account's own",
                    folder.string()));
  }
}

}  // namespace

std::string Support::describe() const {
  return sufficient() ? "cores run in a job, with a restricted token at low integrity"
                      : "Windows refuses a restricted token, so a core could do all that Pleat's user can";
}

std::string Support::fix() const {
  return sufficient()
             ? ""
             : "Start Pleat from your own desktop. Until then cores run only if you accept the risk, by "
               "setting sandbox to partial";
}

Support sandbox_support() {
  return {.restricted_token = static_cast<bool>(restricted_token())};
}

/// Windows finds a program's libraries beside it, and its OpenCL loader opens every driver.
void add_folders(io::Environment& environment, const Folders& folders,
                 const std::string& /*opencl_library*/) {
  environment["TEMP"] = environment["TMP"] = environment["USERPROFILE"] = folders.temporary.string();
  environment["APPDATA"] = environment["LOCALAPPDATA"] = folders.cache.string();
}

void confine(io::ProcessSpec& spec, const Policy& policy, const Support& support) {
  if (!support.restricted_token) {
    return;
  }
  // An editor may have replaced one with a file that has no label. Pleat's own secrets are made private.
  for (const fs::path& file : policy.hidden) {
    if (io::is_public(file) && !io::make_private(file)) {
      throw SystemError(EACCES, fmt::format("cannot hide {} from a core", file.string()));
    }
  }
  std::ranges::for_each(policy.writable, open_to_cores);
  OsHandle token = restricted_token();
  if (!token) {
    windows::throw_last_error("cannot make a restricted token");
  }
  spec.confinement = std::make_shared<io::Confinement>(io::Confinement{.token = std::move(token)});
}

}  // namespace pleat::sandbox
