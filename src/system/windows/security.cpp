#include "pleat/system/windows/security.h"

#include <array>

#include <aclapi.h>
#include <sddl.h>

namespace pleat::windows {
namespace {

/// The user or the integrity level, as "S-1-...". Empty if it cannot be read.
std::wstring sid_in_token(HANDLE process, TOKEN_INFORMATION_CLASS which) {
  HANDLE opened = nullptr;
  const OsHandle token = own(OpenProcessToken(process, TOKEN_QUERY, &opened) != 0 ? opened : nullptr);
  // Both answers begin with the SID's address.
  struct {
    SID_AND_ATTRIBUTES head;
    std::array<BYTE, SECURITY_MAX_SID_SIZE> room;
  } answer{};
  DWORD size = 0;
  wchar_t* text = nullptr;
  if (GetTokenInformation(raw(token), which, &answer, sizeof answer, &size) == 0 ||
      ConvertSidToStringSidW(answer.head.Sid, &text) == 0) {
    return {};
  }
  return std::unique_ptr<wchar_t, decltype(&LocalFree)>(text, LocalFree).get();
}

/// The label's one entry, if there is one.
const SYSTEM_MANDATORY_LABEL_ACE* label_in(PSECURITY_DESCRIPTOR descriptor) {
  BOOL present = FALSE;
  BOOL defaulted = FALSE;
  PACL list = nullptr;
  void* entry = nullptr;
  const bool found = GetSecurityDescriptorSacl(descriptor, &present, &list, &defaulted) != 0 &&
                     present != 0 && list != nullptr && GetAce(list, 0, &entry) != 0;
  return found ? static_cast<const SYSTEM_MANDATORY_LABEL_ACE*>(entry) : nullptr;
}

PSID level_of(const SYSTEM_MANDATORY_LABEL_ACE* label) {
  return const_cast<DWORD*>(&label->SidStart);
}

}  // namespace

Security::Security(const std::wstring& sddl) {
  if (ConvertStringSecurityDescriptorToSecurityDescriptorW(sddl.c_str(), SDDL_REVISION_1,
                                                           &attributes_.lpSecurityDescriptor, nullptr) == 0) {
    throw_last_error("cannot make the access list {}", narrow(sddl));
  }
  descriptor_.reset(attributes_.lpSecurityDescriptor, LocalFree);
}

Security Security::for_owner_alone() {
  return Security(L"D:P(A;;GA;;;" + sid_in_token(GetCurrentProcess(), TokenUser) +
                  L")(A;;GA;;;SY)S:(ML;;NRNWNX;;;ME)");
}

Security Security::low_label() {
  return Security(L"S:(ML;OICI;NW;;;LW)");
}

PACL Security::access_list() const {
  BOOL unused = FALSE;
  PACL list = nullptr;
  GetSecurityDescriptorDacl(descriptor_.get(), &unused, &list, &unused);
  return list;
}

DWORD Security::apply_to(const fs::path& path) const {
  BOOL unused = FALSE;
  PACL list = access_list();
  PACL label = nullptr;
  GetSecurityDescriptorSacl(descriptor_.get(), &unused, &label, &unused);
  const SECURITY_INFORMATION parts =
      LABEL_SECURITY_INFORMATION |
      (list != nullptr ? DACL_SECURITY_INFORMATION | PROTECTED_DACL_SECURITY_INFORMATION : 0);
  const OsHandle file =
      open_file(path, READ_CONTROL | WRITE_DAC | WRITE_OWNER, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  return file ? SetSecurityInfo(raw(file), SE_FILE_OBJECT, parts, nullptr, nullptr, list, label)
              : GetLastError();
}

bool Security::has_label_of(const fs::path& path) const {
  PSECURITY_DESCRIPTOR found = nullptr;
  const OsHandle file = open_file(path, READ_CONTROL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (!file || GetSecurityInfo(raw(file), SE_FILE_OBJECT, LABEL_SECURITY_INFORMATION, nullptr, nullptr,
                               nullptr, nullptr, &found) != ERROR_SUCCESS) {
    return false;
  }
  const std::shared_ptr<void> theirs(found, LocalFree);
  const SYSTEM_MANDATORY_LABEL_ACE* label = label_in(found);
  const SYSTEM_MANDATORY_LABEL_ACE* wanted = label_in(descriptor_.get());
  return label != nullptr && label->Mask == wanted->Mask && EqualSid(level_of(label), level_of(wanted)) != 0;
}

std::optional<Standing> standing_of(DWORD pid) {
  const OsHandle process = own(OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, FALSE, pid));
  const std::wstring user = process ? sid_in_token(raw(process), TokenUser) : L"";
  const std::wstring level = process ? sid_in_token(raw(process), TokenIntegrityLevel) : L"";
  if (user.empty() || level.empty()) {
    return std::nullopt;
  }
  const bool confined = std::stoul(level.substr(level.rfind(L'-') + 1)) < SECURITY_MANDATORY_MEDIUM_RID;
  return !confined && user == sid_in_token(GetCurrentProcess(), TokenUser) ? Standing::kOwnAccount
                                                                           : Standing::kOther;
}

}  // namespace pleat::windows
