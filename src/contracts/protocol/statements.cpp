#include "pleat/contracts/protocol/statements.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

#include "codec.h"
#include "envelopes.h"

namespace pleat::protocol {
namespace {

using crypto::Certificate;

constexpr int kStatementFormat = 1;

/// The name of its kind keeps a signature from passing for any other.
std::string statement_digest(const char* kind, const Json& data) {
  return crypto::sha256(kind + signed_text_of(data));
}

Json signed_statement(const char* kind, const Json& data, const crypto::PrivateKey& key) {
  return {{"data", data}, {"signature", to_base64(key.sign(statement_digest(kind, data)))}};
}

void require_signed(const char* kind, const Json& statement, const char* signature,
                    const crypto::PublicKey& key) {
  if (!key.verifies(statement_digest(kind, member(statement, "data")), base64_member(statement, signature))) {
    throw Error("the '{}' of its {} does not match: it was altered, or is another lab's", signature, kind);
  }
}

void require_statement_format(const Json& json) {
  if (member(json, "format") != kStatementFormat) {
    throw Error("it has a format that this version of Pleat cannot read; upgrade Pleat");
  }
}

const Json& list_member(const Json& object, const char* name) {
  if (!member(object, name).is_array()) {
    throw Error("'{}' is not a list", name);
  }
  return object.at(name);
}

Json ids_in_hex(const std::vector<std::string>& ids) {
  Json list = Json::array();
  for (const std::string& id : ids) {
    list.push_back(to_hex(id));
  }
  return list;
}

std::vector<std::string> ids_member(const Json& data, const char* name) {
  std::vector<std::string> ids;
  for (const Json& item : list_member(data, name)) {
    const std::optional<std::string> id = item.is_string() ? from_hex(item.get<std::string>()) : std::nullopt;
    ids.push_back(id ? *id : throw Error("'{}' is not a list of keys' ids", name));
  }
  return ids;
}

std::vector<Certificate> verified_roots(const Json& successions, const Certificate& trusted) {
  std::vector<Certificate> roots;
  bool past_trusted = false;
  for (const Json& succession : successions) {
    const Json& data = member(succession, "data");
    const Certificate from = Certificate::from_pem(text_member(data, "from"), "a former root");
    const Certificate to = Certificate::from_pem(text_member(data, "to"), "a new root");
    if (roots.empty()) {
      roots.push_back(from);
    } else if (roots.back().fingerprint() != from.fingerprint()) {
      throw Error("its roots do not follow one another");
    }
    require_signed("succession", succession, "signature", to.public_key());
    past_trusted = past_trusted || from.fingerprint() == trusted.fingerprint();
    if (past_trusted && !succession.contains("former_signature")) {
      throw Error(
          "the lab has a new root that its former one has not signed. Get the new fingerprint from the lab "
          "by another route, and join again");
    }
    if (past_trusted) {
      require_signed("succession", succession, "former_signature", from.public_key());
    }
    roots.push_back(to);
  }
  if (!roots.empty() && !past_trusted && roots.back().fingerprint() != trusted.fingerprint()) {
    throw Error(
        "its root does not follow from the one that this machine trusts. Either the lab has made a new root "
        "from an old backup, or a thief has made one of the two. Get the present fingerprint from the lab by "
        "another route, and join again");
  }
  return roots.empty() ? std::vector{trusted} : roots;
}

Json successions_in(std::string_view statement) {
  return statement.empty() ? Json::array() : member(parse_json(statement, "the statement"), "successions");
}

KeyStatement sign_list(const Json& successions, const KeyList& keys, const Root& root) {
  const Json data{{"version", keys.version},
                  {"time", format_iso(keys.time)},
                  {"servers", ids_in_hex(keys.servers)},
                  {"cores", ids_in_hex(keys.cores)},
                  {"servers_revoked", keys.servers_revoked},
                  {"cores_revoked", keys.cores_revoked}};
  return read_key_statement(dump_json({{"format", kStatementFormat},
                                       {"successions", successions},
                                       {"keys", signed_statement("keys", data, root.key)}}),
                            root.certificate);
}

}  // namespace

bool KeyStatement::has_root(const std::string& fingerprint) const {
  return std::ranges::count(roots, fingerprint, &Certificate::fingerprint) > 0;
}

bool KeyStatement::supersedes(const KeyStatement& other) const {
  const std::string theirs = other.roots.back().fingerprint();
  return roots.back().fingerprint() == theirs
             ? keys.version > other.keys.version
             : has_root(theirs) && !other.has_root(roots.back().fingerprint());
}

bool KeyStatement::undoes(const KeyStatement& other) const {
  return roots.back().fingerprint() == other.roots.back().fingerprint() &&
         (keys.servers_revoked < other.keys.servers_revoked || keys.cores_revoked < other.keys.cores_revoked);
}

crypto::TrustRoot KeyStatement::trust(const Certificate& known_as) const {
  std::set<std::string> ids(keys.servers.begin(), keys.servers.end());
  ids.insert(keys.cores.begin(), keys.cores.end());
  return {known_as, {roots.back()}, std::move(ids)};
}

KeyStatement read_key_statement(std::string_view text, const Certificate& trusted) {
  return read_message(text, "the lab's statement of its keys", [&](const Json& json) {
    require_statement_format(json);
    std::vector<Certificate> roots = verified_roots(list_member(json, "successions"), trusted);
    require_signed("keys", member(json, "keys"), "signature", roots.back().public_key());
    const Json& data = json.at("keys").at("data");
    return KeyStatement{std::move(roots),
                        {version_member(data, "version"), time_member(data), ids_member(data, "servers"),
                         ids_member(data, "cores"), version_member(data, "servers_revoked"),
                         version_member(data, "cores_revoked")},
                        std::string(text)};
  });
}

KeyStatement sign_key_statement(std::string_view earlier, const KeyList& keys, const Root& root) {
  return sign_list(successions_in(earlier), keys, root);
}

KeyStatement sign_succession(std::string_view earlier, const KeyList& keys, const Root& root,
                             const Certificate& former, const std::optional<crypto::PrivateKey>& former_key) {
  const Json data{{"time", format_iso(keys.time)}, {"from", former.pem()}, {"to", root.certificate.pem()}};
  Json succession = signed_statement("succession", data, root.key);
  if (former_key) {
    succession["former_signature"] = signed_statement("succession", data, *former_key).at("signature");
  }
  Json successions = successions_in(earlier);
  successions.push_back(succession);
  return sign_list(successions, keys, root);
}

std::string sign_address(const AddressStatement& address, const Signer& signer) {
  const Json data{
      {"url", address.url}, {"time", format_iso(address.time)}, {"since", format_iso(address.since)}};
  Json statement = signed_statement("address", data, signer.key);
  statement["certificate"] = signer.certificate;
  return dump_json({{"format", kStatementFormat}, {"address", statement}});
}

AddressStatement read_address(std::string_view text, const crypto::TrustRoot& root) {
  return read_message(text, "the lab's statement of its address", [&](const Json& json) {
    require_statement_format(json);
    const Json& statement = member(json, "address");
    const Json& data = member(statement, "data");
    const WallTime time = time_member(data);
    require_signed("address", statement, "signature",
                   root.verify_pem(text_member(statement, "certificate"), "",
                                   {"the assignment server's certificate", {"AS"}, time}));
    const std::string url = server_url(text_member(data, "url"));
    if (url != printable(url) || !(url.starts_with("http://") || url.starts_with("https://"))) {
      throw Error("'{}' is not an http or https address", printable(url));
    }
    return AddressStatement{url, time, time_member(data, "since")};
  });
}

}  // namespace pleat::protocol
