#include "file_routes.h"

#include "pleat/base/encoding.h"

namespace pleat::server {
namespace {

using net::ServerReply;

/// A cache on the way must not hold back a revocation, a move or a new signature.
ServerReply uncached(const char* type, std::string text) {
  ServerReply reply(200, type, std::move(text));
  reply.headers["Cache-Control"] = "no-cache";
  return reply;
}

}  // namespace

std::optional<ServerReply> get_file(Site& site, const net::ServerRequest& request) {
  const std::shared_ptr<const ServerKeys> keys = site.keyring.server_keys();
  if (request.path == protocol::kRootPath) {
    return uncached("application/x-pem-file", keys->root.certificate().pem());
  }
  if (request.path == protocol::kKeysPath && keys->statement) {
    return uncached(kJson, keys->statement->text);
  }
  if (request.path == protocol::kAddressPath) {
    const Addresses addresses = site.addresses();
    return uncached(kJson,
                    protocol::sign_address({addresses.url, wall_now(), addresses.since}, keys->assignment));
  }
  if (request.path == "/GPUs.txt" && fs::is_regular_file(site.folder / "GPUs.txt")) {
    return net::file_reply(request, std::make_unique<InputFile>(site.folder / "GPUs.txt"));
  }
  const std::shared_ptr<const Catalog> catalog = site.database.catalog.current();
  for (const CoreRecord& core : catalog->cores) {
    const std::string path = "/" + core.key;
    if (request.path == path) {
      return net::file_reply(request, std::make_unique<InputFile>(site.store.fetch_and_keep(core.key)));
    }
    if (request.path == path + ".crt") {
      return uncached("text/plain", core.certificate);
    }
    if (request.path == path + ".sig") {
      return uncached("text/plain", to_base64(core.signature));
    }
  }
  return std::nullopt;
}

}  // namespace pleat::server
