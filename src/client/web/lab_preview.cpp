#include "lab_preview.h"

#include "pleat/client/control/commands.h"

namespace pleat::web {
namespace {

/// Someone is watching the page.
constexpr Duration kPreviewTimeout = std::chrono::seconds(15);

runner::Invitation read_link(const std::string& link) {
  try {
    if (runner::Invitation invitation = runner::read_invitation(link); !invitation.fingerprint.empty()) {
      return invitation;
    }
    throw Error("it has no fingerprint");
  } catch (const Error&) {
    throw Error(
        "that is not a lab's whole link. Copy it from the lab's page; it looks like "
        "https://lab.example/#fingerprint= and then 64 letters and digits");
  }
}

}  // namespace

LabPreview preview_lab(const std::string& link, const config::Settings& settings,
                       const std::stop_token& stop) {
  const runner::Invitation invitation = read_link(link);
  net::ClientOptions http = runner::http_options(settings, runner::authorities_for(settings, invitation));
  http.timeout = std::min(http.timeout, kPreviewTimeout);
  try {
    return {invitation, runner::fetch_roots(invitation, settings, "", http, stop),
            runner::fetch_news(invitation.url, "", 0, http, stop).value_or(protocol::LabNews{}).title};
  } catch (const net::UntrustedServer& error) {
    throw Error("{}. If the lab has an authority of its own, join with pleatctl join LINK --tls-ca-file FILE",
                error.what());
  }
}

void join_previewed(control::Backend& backend, const LabPreview& lab) {
  const fs::path root = runner::save_beside(backend.options().config(), "root",
                                            lab.roots.latest.fingerprint(), lab.roots.text());
  control::join_lab(backend, control::Rights::kOwner, lab.roots.first.fingerprint(),
                    {{"assignment-servers", lab.invitation.url}, {"trust-root", root.filename().string()}});
}

}  // namespace pleat::web
