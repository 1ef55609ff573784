// An attempt's files: what the client downloads, and as much as it has uploaded. Each request of a transfer
// may reach a different server.
#pragma once

#include <cstdint>
#include <optional>

#include "pleat/server/storage/site.h"

namespace pleat::server {

/// Packs and signs the unit, and fills in the attempt's recipe, hash and size. False if the attempt has a
/// hash already, and the unit comes out with another.
bool pack_download(Site& site, const Unit& unit, const ServerKeys& keys, Attempt& attempt);
/// Packs it again if this server does not have it. Nothing if the checkpoint that it held has been replaced.
std::optional<Content> open_download(Site& site, const Attempt& attempt);
void discard_download(Site& site, const Attempt& attempt);
/// Spares the bucket a request, if this server also packs the next generation.
void shelve_final_state(Site& site, const std::string& key, const std::vector<archive::Member>& files);

/// This server's copy of the upload.
fs::path upload_file(const Site& site, const Attempt& attempt);
/// Starts the upload if there is none, and returns how many bytes any server can go on from. If that is all
/// of them, they are in upload_file().
std::uint64_t open_upload(Site& site, const Attempt& attempt);
/// Adds what `bytes`, which start at `offset`, hold beyond the upload's end. So a stale connection that
/// writes beside a new one does no harm, and a whole upload never changes. Returns how many bytes it now
/// holds; nothing if it was not offered or holds fewer than `offset`.
std::optional<std::uint64_t> extend_upload(Site& site, const Attempt& attempt, std::uint64_t offset,
                                           Source& bytes);
void discard_upload(Site& site, const Attempt& attempt);

}  // namespace pleat::server
