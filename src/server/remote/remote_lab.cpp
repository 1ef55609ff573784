// A lab at a URL. The inputs of new runs are uploaded first.
#include <map>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/text.h"

#include "api_client.h"
#include "management/uploaded_inputs.h"
#include "projects/run_folders.h"

namespace pleat::server {
namespace {

class InputUpload {
 public:
  /// Takes only the files that a run can use, and nothing from deeper than the runs' folders.
  explicit InputUpload(const fs::path& inputs) {
    if (!fs::is_directory(inputs)) {
      throw Error(
          "{} is not a folder; give the folder that holds core.xml, system.xml, integrator.xml and state.xml",
          inputs.string());
    }
    add_folder(inputs, folder_name(inputs));
    for (const fs::path& entry : visible_entries(inputs)) {
      if (fs::is_directory(entry)) {
        add_folder(entry, folder_name(inputs) / entry.filename());
      }
    }
  }

  /// Returns the hash of the listing.
  std::string send(const ApiClient& client) const {
    constexpr std::size_t kAskedAtOnce = 1000;
    for (auto piece = pieces_.begin(); piece != pieces_.end();) {
      std::vector<std::string> hashes;
      for (; piece != pieces_.end() && hashes.size() < kAskedAtOnce; ++piece) {
        hashes.push_back(piece->first);
      }
      const Json answer = client.json({"POST", "/uploads", {}, dump_json({{"pieces", hashes}})});
      for (const Json& hash : answer.at("missing")) {
        const auto& [file, offset] = pieces_.at(hash);
        put(client, read_piece_at(file, offset));
      }
    }
    return put(client, listing_);
  }

 private:
  static std::string read_piece_at(const fs::path& file, std::uint64_t offset) {
    const Content content{InputFile(file)};
    ContentReader piece(content.part(offset, std::min(kMostPieceBytes, content.size() - offset)));
    return read_all(piece, kMostPieceBytes, file.string());
  }

  static std::string put(const ApiClient& client, const std::string& bytes) {
    std::string hash = to_hex(crypto::sha256(bytes));
    client.send({"PUT", "/uploads/" + hash, {}, bytes});
    return hash;
  }

  void add_folder(const fs::path& folder, const fs::path& name) {
    listing_ += dump_json({{"path", name.string()}}) + '\n';
    for (const fs::path& file : visible_entries(folder)) {
      if (!is_run_file(file) || !fs::is_regular_file(file)) {
        continue;
      }
      if (fs::file_size(file) > limits::kPayloadBytes) {
        throw Error("{} is larger than the limit of {}", file.string(), format_size(limits::kPayloadBytes));
      }
      std::vector<std::string> hashes;
      for (std::uint64_t offset = 0; offset < fs::file_size(file); offset += kMostPieceBytes) {
        pieces_[hashes.emplace_back(to_hex(crypto::sha256(read_piece_at(file, offset))))] = {file, offset};
      }
      listing_ += dump_json({{"path", (name / file.filename()).string()}, {"pieces", hashes}}) + '\n';
    }
  }

  std::string listing_;
  /// Where each begins, by its hash.
  std::map<std::string, std::pair<fs::path, std::uint64_t>> pieces_;
};

class RemoteLab : public Lab {
 public:
  RemoteLab(const std::string& url, const std::string& token) : client_(url, token) {}

  Content perform(const Call& call, const Report& report) override {
    if (call.method == "GET") {
      return client_.send(call);
    }
    Call sent = call;
    if (!call.inputs.empty()) {
      Json body = Json::parse(call.body);
      body["inputs"] = InputUpload(call.inputs).send(client_);
      sent.body = dump_json(body);
    }
    const Json answer = client_.json(sent);
    for (const Json& line : answer.at("messages")) {
      report(line);
    }
    return Content(dump_json(answer) + '\n');
  }

  std::unique_ptr<ResultSource> results(std::int64_t project) override {
    return remote_results(client_, project);
  }

 private:
  ApiClient client_;
};

}  // namespace

std::unique_ptr<Lab> remote_lab(const std::string& url, const std::string& token) {
  return std::make_unique<RemoteLab>(url, token);
}

}  // namespace pleat::server
