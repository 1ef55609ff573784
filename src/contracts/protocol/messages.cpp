#include "pleat/contracts/protocol/messages.h"

#include <algorithm>
#include <cmath>

#include "pleat/base/encoding.h"

namespace pleat::protocol {

std::int64_t estimate_credit(const Assignment& assignment, Duration elapsed) {
  if (elapsed <= Duration::zero() || elapsed >= assignment.timeout) {
    return assignment.credit;
  }
  const double bonus = std::sqrt(0.75 * (std::chrono::duration<double>(assignment.deadline) / elapsed));
  const double capped = assignment.max_bonus ? std::min<double>(bonus, *assignment.max_bonus) : bonus;
  return std::llround(static_cast<double>(assignment.credit) * std::max(1.0, capped));
}

std::string server_url(std::string_view host_or_url) {
  while (host_or_url.ends_with('/')) {
    host_or_url.remove_suffix(1);
  }
  if (host_or_url.find("://") != std::string_view::npos) {
    return std::string(host_or_url);
  }
  const bool bare_ipv6 = std::ranges::count(host_or_url, ':') > 1 && !host_or_url.starts_with('[');
  return bare_ipv6 ? fmt::format("https://[{}]", host_or_url) : fmt::format("https://{}", host_or_url);
}

std::string host_id(std::string_view client_id) {
  return to_hex(client_id.substr(0, 8));
}

std::string work_server_url(const Assignment& assignment) {
  return server_url(assignment.ws_url.empty() ? assignment.ws : assignment.ws_url);
}

std::vector<std::string> collection_server_urls(const Work& work) {
  std::vector<std::string> urls = work.cs_urls.empty() ? work.cs : work.cs_urls;
  for (std::string& url : urls) {
    url = server_url(url);
  }
  return urls;
}

std::string unit_data_path(std::string_view unit_id) {
  return fmt::format("/api/units/{}/data", unit_id);
}

std::string unit_result_path(std::string_view unit_id, std::uint64_t offset) {
  return fmt::format("/api/units/{}/result?offset={}", unit_id, offset);
}

}  // namespace pleat::protocol
