// For the system and host wings alone: accounts, access lists and integrity levels.
//
// A core runs as the daemon's account, at low integrity. Windows lets it read whatever the account can,
// unless a label says otherwise, and write only where a label allows.
#pragma once

#include <memory>

#include "pleat/system/windows/api.h"

namespace pleat::windows {

class Security {
 public:
  /// For this account and the system, and not for a process of lower integrity.
  static Security for_owner_alone();
  /// For a folder in which a core may write.
  static Security low_label();

  SECURITY_ATTRIBUTES* attributes() { return &attributes_; }
  /// Null for a label alone.
  PACL access_list() const;
  /// Also to all that a folder holds. Returns Windows' code.
  DWORD apply_to(const fs::path& path) const;
  /// Whether the file's label is this one's.
  bool has_label_of(const fs::path& path) const;

 private:
  explicit Security(const std::wstring& sddl);

  std::shared_ptr<void> descriptor_;
  SECURITY_ATTRIBUTES attributes_{sizeof attributes_};
};

enum class Standing { kOwnAccount, kOther };

/// A confined core is another's, though it has this account. Nothing if the process cannot be examined.
std::optional<Standing> standing_of(DWORD pid);

}  // namespace pleat::windows
