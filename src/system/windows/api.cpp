#include "pleat/system/windows/api.h"

#include <array>

namespace pleat::windows {
namespace {

class Category : public std::error_category {
 public:
  const char* name() const noexcept override { return "windows"; }

  std::string message(int code) const override {
    std::array<wchar_t, 512> words{};
    FormatMessageW(FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK,
                   nullptr, code, 0, words.data(), words.size(), nullptr);
    // Pleat's messages go on after it.
    const std::string text = narrow(words.data());
    return text.empty() ? fmt::format("error {}", code) : text.substr(0, text.find_last_not_of(". ") + 1);
  }

  std::error_condition default_error_condition(int code) const noexcept override {
    switch (code) {
      case ERROR_DISK_QUOTA_EXCEEDED:
      case ERROR_HANDLE_DISK_FULL:
        return std::errc::no_space_on_device;
      case ERROR_LOCK_VIOLATION:
      case ERROR_SHARING_VIOLATION:
        return std::errc::device_or_resource_busy;
      case WSAEACCES:
        return std::errc::permission_denied;
      case WSAEADDRINUSE:
        return std::errc::address_in_use;
      default:
        const std::error_condition known = std::system_category().default_error_condition(code);
        return known.category() == std::generic_category() ? known : std::errc::io_error;
    }
  }
};

}  // namespace

std::wstring widen(std::string_view text) {
  const auto size = static_cast<int>(text.size());
  std::wstring wide(text.size(), L'\0');
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string narrow(std::wstring_view text) {
  constexpr int kMostBytesPerUnit = 3;
  const auto size = static_cast<int>(text.size());
  std::string bytes(text.size() * kMostBytesPerUnit, '\0');
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the size is given.
  bytes.resize(WideCharToMultiByte(CP_UTF8, 0, text.data(), size, bytes.data(), size * kMostBytesPerUnit,
                                   nullptr, nullptr));
  return bytes;
}

std::error_code to_error(DWORD code) {
  static const Category category;
  return {static_cast<int>(code), category};
}

OsHandle make_event() {
  OsHandle event = own(CreateEventW(nullptr, TRUE, FALSE, nullptr));
  if (!event) {
    throw_last_error("cannot make an event");
  }
  return event;
}

OsHandle open_file(const fs::path& path, DWORD access, DWORD disposition, DWORD flags,
                   SECURITY_ATTRIBUTES* security) {
  return own(CreateFileW(path.c_str(), access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                         security, disposition, flags, nullptr));
}

}  // namespace pleat::windows
