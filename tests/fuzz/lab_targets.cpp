// What a lab says of its keys and its address, and the options of its server.
#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/json.h"
#include "pleat/contracts/protocol/lab_news.h"
#include "pleat/contracts/protocol/statements.h"
#include "pleat/system/net/url.h"

#include "fuzz.h"
#include "identity.h"
#include "src/apps/pleat-server/serve_settings.h"

namespace pleat::fuzz {
namespace {

/// With the first byte 's', the rest is signed as a statement's data, as by someone who has the key. Nothing
/// else gets past the signature.
std::string statement_from(std::string_view input, const std::string& sound, const char* kind) {
  if (!input.starts_with('s')) {
    return std::string(input);
  }
  Json json = parse_json(sound, "the seed");
  Json& statement = json[kind];
  statement["data"] = parse_json(input.substr(1), "the data");
  const std::string text = kind + protocol::signed_text(dump_json(statement["data"]));
  statement["signature"] = to_base64(identity().key.sign(crypto::sha256(text)));
  return dump_json(json);
}

Seeds seeds_from(const std::string& sound, const char* kind) {
  return {sound, "s" + dump_json(parse_json(sound, "the seed").at(kind).at("data"))};
}

/// It leads from identity()'s root to a second one.
const protocol::KeyStatement& sound_keys() {
  static const protocol::KeyStatement statement = [] {
    const crypto::PrivateKey& key = identity().key;
    const auto second = crypto::Certificate::self_signed({"second", "", true, kNow, kNow}, key);
    return protocol::sign_succession("", {7, kNow, {key.public_key().id()}, {"core"}, 5, 6}, {second, key},
                                     identity().root.certificate(), key);
  }();
  return statement;
}

void fuzz_keys(std::string_view input) {
  const protocol::KeyStatement& sound = sound_keys();
  const auto taken = attempt([&] {
    return protocol::read_key_statement(statement_from(input, sound.text, "keys"),
                                        identity().root.certificate());
  });
  if (!taken) {
    return;
  }
  require(taken->has_root(identity().root.certificate().fingerprint()), "it follows from the trusted root");
  require(!taken->supersedes(*taken) && !(taken->supersedes(sound) && sound.supersedes(*taken)),
          "no statement is later than itself, and no two are each the later");
  const auto terms = [](const protocol::KeyList& keys) {
    return std::tie(keys.version, keys.time, keys.servers, keys.cores, keys.servers_revoked,
                    keys.cores_revoked);
  };
  require(input.starts_with('s') || terms(taken->keys) == terms(sound.keys), "only what was signed is taken");
}

constexpr const char* kLabUrl = "https://lab.test:8443";

const std::string& sound_address() {
  static const std::string text =
      protocol::sign_address({kLabUrl, kNow, kNow}, {identity().key, identity().certificate.pem(), ""});
  return text;
}

void fuzz_address(std::string_view input) {
  const auto taken = attempt([&] {
    return protocol::read_address(statement_from(input, sound_address(), "address"), identity().root);
  });
  if (!taken) {
    return;
  }
  require_printable(taken->url);
  require(taken->url.starts_with("http://") || taken->url.starts_with("https://"), "an address is HTTP's");
  require(input.starts_with('s') || (taken->url == kLabUrl && taken->time == kNow && taken->since == kNow),
          "only what was signed is taken");
}

Seeds address_seeds() {
  Seeds seeds = seeds_from(sound_address(), "address");
  for (const char* url : {"https://lab.test:\x1b", "file:///lab"}) {
    Json data = parse_json(sound_address(), "the seed").at("address").at("data");
    data["url"] = url;
    seeds.push_back("s" + dump_json(data));
  }
  return seeds;
}

void fuzz_serve_file(std::string_view input) {
  const auto settings = attempt([&] { return server::parse_serve_file(input, "/etc/serve.conf"); });
  if (!settings) {
    return;
  }
  const server::ServiceOptions& service = settings->service;
  require_printable(service.lab_title);
  require(service.client_version.empty() || protocol::is_version(service.client_version), "a version is one");
  require(settings->http.max_connections > 0 && service.requests_per_second >= 0 &&
              service.units_per_host >= 0 && service.upload_mib_per_host >= 0,
          "limits are in range");
  require(!settings->listen || settings->listen->stated_port, "an address to listen on has a port");
}

Seeds serve_file_seeds() {
  return {
      "format = 1\n# A lab\nlisten = [::1]:8080\ntls-cert = 'a b.pem' # chain\ntls_key=\"/k.pem\"\n"
      "title = \u201cA lab\u201d\nannounce-client = 0.3.1\n--trust-proxy = yes\n",
      "\xef\xbb\xbf; limits\r\nmax-connections = 100\r\nrate-limit = 0\r\nunits-per-host = 4\r\n"
      "upload-mib-per-host = 4096\r\nno-status-page = true\r\nlisten = :80\r\n"};
}

}  // namespace

std::vector<Target> lab_targets() {
  return {
      {"keys", fuzz_keys, [] { return seeds_from(sound_keys().text, "keys"); }},
      {"address", fuzz_address, address_seeds},
      {"serve-conf", fuzz_serve_file, serve_file_seeds},
  };
}

}  // namespace pleat::fuzz
