// What Windows shows without any compute driver: the display adapters on the PCI bus.
#include <array>

#include "pleat/base/text.h"
#include "pleat/system/gpuapi/identity.h"
#include "pleat/system/windows/api.h"

#include "gpus/findings.h"
// These need windows.h.
#include <devguid.h>
#include <setupapi.h>

namespace pleat::host {
namespace {

using Text = std::array<wchar_t, 1024>;

/// Zero if the adapter lacks it.
template <typename Value>
Value property(HDEVINFO adapters, SP_DEVINFO_DATA& adapter, DWORD which) {
  Value value{};
  SetupDiGetDeviceRegistryPropertyW(adapters, &adapter, which, nullptr, reinterpret_cast<BYTE*>(&value),
                                    sizeof value, nullptr);
  return value;
}

std::string driver_version(const std::wstring& driver_key) {
  Text version{};
  DWORD size = sizeof version;
  RegGetValueW(HKEY_LOCAL_MACHINE, (LR"(SYSTEM\CurrentControlSet\Control\Class\)" + driver_key).c_str(),
               L"DriverVersion", RRF_RT_REG_SZ, nullptr, version.data(), &size);
  return windows::narrow(version.data());
}

std::optional<PciCard> read_card(HDEVINFO adapters, SP_DEVINFO_DATA& adapter) {
  const auto text = [&](DWORD which) {
    return std::wstring(property<Text>(adapters, adapter, which).data());
  };
  PciCard card;
  if (swscanf(text(SPDRP_HARDWAREID).c_str(), LR"(PCI\VEN_%4x&DEV_%4x)", &card.vendor_id, &card.device_id) !=
          2 ||
      (card.vendor_id != kNvidia && card.vendor_id != kAmd && card.vendor_id != kIntel)) {
    return std::nullopt;
  }
  // The high bits of the bus are its domain, and an address is the slot above the function.
  const auto bus = property<std::uint32_t>(adapters, adapter, SPDRP_BUSNUMBER);
  const auto address = property<std::uint32_t>(adapters, adapter, SPDRP_ADDRESS);
  card.address = gpuapi::format_pci({bus >> 8, bus & 0xff, address >> 16, address & 0xffff});
  // That one only draws the screen.
  if (const std::string service = windows::narrow(text(SPDRP_SERVICE)); to_lower(service) != "basicdisplay") {
    card.kernel_driver = service;
  }
  card.kernel_driver_version = driver_version(text(SPDRP_DRIVER));
  return card;
}

}  // namespace

Hardware read_hardware(const ProbeOptions& /*options*/) {
  const std::shared_ptr<void> adapters(
      SetupDiGetClassDevsW(&GUID_DEVCLASS_DISPLAY, nullptr, nullptr, DIGCF_PRESENT),
      SetupDiDestroyDeviceInfoList);
  Hardware hardware;
  SP_DEVINFO_DATA adapter{sizeof adapter};
  for (DWORD index = 0; SetupDiEnumDeviceInfo(adapters.get(), index, &adapter) != 0; ++index) {
    if (const std::optional<PciCard> card = read_card(adapters.get(), adapter)) {
      hardware.cards.push_back(*card);
    }
  }
  return hardware;
}

}  // namespace pleat::host
