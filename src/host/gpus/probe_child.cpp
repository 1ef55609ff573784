// Both ends of the exchange with a child that opens one driver. They are the same program, so the answer
// needs no version: it is a mark, then fields that each end in a zero byte.
#include <cstdio>
#include <cstdlib>

#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "findings.h"
#include "sensors/card_sensors.h"

namespace pleat::host {
namespace {

constexpr std::string_view kProbeFlag = "--probe-driver";
constexpr std::string_view kMark = "\npleat-listing\n";

const char* api_argument(Api api) {
  return api == Api::kCuda ? "cuda" : api == Api::kHip ? "hip" : "opencl";
}

/// The one list of fields, for writing and for reading.
template <typename Visit>
void visit_fields(gpuapi::Listing& listing, Visit visit) {
  constexpr std::size_t kMostDevices = 1024;
  std::size_t count = listing.devices.size();
  visit(listing.error, listing.library_missing, listing.load_failed, listing.error_code, count);
  listing.devices.resize(std::min(count, kMostDevices));
  for (gpuapi::Device& device : listing.devices) {
    visit(device.platform_index, device.device_index, device.name, device.uuid, device.pci, device.vendor_id,
          device.compute, device.driver, device.memory_bytes, device.max_work_group,
          device.local_memory_bytes, device.double_precision, device.is_cpu);
  }
}

class FieldReader {
 public:
  explicit FieldReader(std::string_view text) : text_(text) {}

  void read(std::string& value) { value = printable(next()); }
  void read(bool& value) { value = next() == "true"; }
  template <typename Number>
  void read(Number& value) {
    value = parse_number<Number>(next()).value_or(0);
  }
  bool whole() const { return whole_; }

 private:
  std::string_view next() {
    const std::size_t end = text_.find('\0');
    whole_ = whole_ && end != std::string_view::npos;
    const std::string_view field = text_.substr(0, end);
    text_.remove_prefix(whole_ ? end + 1 : text_.size());
    return field;
  }

  std::string_view text_;
  bool whole_ = true;
};

std::string last_words(const std::string& errors) {
  const std::vector<std::string> lines = split(errors, "\r\n");
  return lines.empty() ? "" : fmt::format(" after printing \"{}\"", printable(lines.back(), 200));
}

}  // namespace

std::string encode_listing(gpuapi::Listing listing) {
  std::string text(kMark);
  visit_fields(listing, [&](const auto&... fields) { ((text += fmt::format("{}", fields) + '\0'), ...); });
  return text;
}

std::optional<gpuapi::Listing> decode_listing(std::string_view output) {
  const std::size_t start = output.find(kMark);
  if (start == std::string_view::npos) {
    return std::nullopt;
  }
  FieldReader reader(output.substr(start + kMark.size()));
  gpuapi::Listing listing;
  visit_fields(listing, [&](auto&... fields) { (reader.read(fields), ...); });
  return reader.whole() ? std::optional(listing) : std::nullopt;
}

Answer ask_driver(const Driver& driver, const ProbeOptions& options) {
  if (driver.library.empty()) {
    return {driver};
  }
  io::ProcessSpec spec{
      io::same_program(), {std::string(kProbeFlag), api_argument(driver.api)}, options.environment};
  if (driver.api == Api::kOpenCl) {
    choose_opencl_driver(spec.environment, driver.library);
  }
  try {
    const io::Captured child = io::run_captured(spec, options.timeout);
    if (std::optional<gpuapi::Listing> listing = decode_listing(child.output)) {
      return {driver, Answer::End::kAnswered, std::move(*listing)};
    }
    if (!child.status) {
      return {driver, Answer::End::kHung, {.error = format_duration(options.timeout)}};
    }
    return {driver, Answer::End::kCrashed, {.error = child.status->describe() + last_words(child.errors)}};
  } catch (const Error& error) {
    return {driver, Answer::End::kNotStarted, {.error = error.what()}};
  }
}

std::optional<int> run_probe_if_asked(int argc, char** argv) {
  if (argc != 3 || argv[1] != kProbeFlag) {
    return run_sensors_if_asked(argc, argv);
  }
  // A driver that crashes at every probe must not fill the disk with dumps.
  io::forgo_crash_dumps();
  // Whatever the driver prints stays out of the answer.
  std::FILE* answer = io::reserve_standard_output();
  if (answer == nullptr) {
    return 1;
  }
  const std::string_view api = argv[2];
  const std::string text = encode_listing(api == api_argument(Api::kCuda)  ? gpuapi::list_cuda()
                                          : api == api_argument(Api::kHip) ? gpuapi::list_hip()
                                                                           : gpuapi::list_opencl());
  std::fwrite(text.data(), 1, text.size(), answer);
  // Drivers' exit handlers are one more place to hang.
  std::_Exit(std::fclose(answer) == 0 ? 0 : 1);
}

}  // namespace pleat::host
