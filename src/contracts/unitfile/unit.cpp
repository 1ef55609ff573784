#include "pleat/contracts/unitfile/unit.h"

#include <algorithm>

#include "pleat/base/archive/compression.h"
#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"
#include "pleat/base/error.h"
#include "pleat/base/text.h"

#include "codec.h"
#include "container.h"

namespace pleat::unitfile {
namespace {

constexpr const char* kWhat = "the unit";
constexpr const char* kSignatureFile = "unit.sig";
constexpr const char* kCertificateFile = "unit.crt";
/// Empty if the root itself issued the certificate.
constexpr const char* kIntermediateFile = "intermediate.crt";

archive::Member under_standard_name(std::string name, const fs::path& file) {
  const archive::Compression compression = archive::compression_of(file.string());
  if (compression != archive::Compression::kNone) {
    name += compression == archive::Compression::kBzip2 ? ".bz2" : ".gz";
  }
  return archive::Member::of_file(std::move(name), file);
}

SignedContents read_verified_contents(archive::TarReader& reader, const crypto::TrustRoot& root) {
  const std::string text = read_text_member(reader, kDescriptionFile, kWhat);
  const std::string signature = read_text_member(reader, kSignatureFile, kWhat);
  const std::string certificate = read_text_member(reader, kCertificateFile, kWhat);
  const std::string intermediate = read_text_member(reader, kIntermediateFile, kWhat);

  SignedContents contents = decode_contents(text);
  crypto::ChainRequirement requirement{"the unit's certificate", {"WS"}, contents.description.issued};
  if (!intermediate.empty()) {
    requirement.intermediate =
        crypto::Certificate::from_pem(intermediate, "the unit's intermediate certificate");
  }
  const crypto::PublicKey key =
      root.verify(crypto::Certificate::from_pem(certificate, requirement.what), requirement);
  if (!key.verifies(crypto::sha256(text), signature)) {
    throw Error("the unit's signature is wrong: {} was altered after it was signed", kDescriptionFile);
  }
  return contents;
}

/// Returns the SHA-256 of what it wrote, in hexadecimal.
std::string save_member(archive::TarReader& reader, const fs::path& path) {
  make_directories(path.parent_path());
  OutputFile file(path);
  file.truncate(0);
  crypto::Sha256 hash;
  FunctionSink both([&](std::string_view bytes) {
    hash.write(bytes);
    file.write(bytes);
  });
  copy_stream(reader, both);
  return to_hex(hash.digest());
}

}  // namespace

void write_unit(Sink& output, const UnitDescription& description, const Inputs& inputs, const Signer& signer,
                const fs::path& resume) {
  const auto sign = [&](std::string_view digest) {
    return Seal{signer.key.sign(digest), signer.certificate.pem(),
                signer.intermediate ? signer.intermediate->pem() : ""};
  };
  write_unit(output, description, inputs, sign, resume);
}

void write_unit(Sink& output, const UnitDescription& description, const Inputs& inputs,
                const std::function<Seal(std::string_view digest)>& sign, const fs::path& resume) {
  write_unit(output, description, unit_files(inputs, std::nullopt, resume), sign);
}

std::vector<archive::Member> unit_files(const Inputs& inputs, const std::optional<archive::Member>& state,
                                        const fs::path& resume) {
  std::vector<archive::Member> files;
  if (!resume.empty()) {
    for (const fs::directory_entry& entry : fs::directory_iterator(resume)) {
      if (entry.is_regular_file()) {
        files.push_back(archive::Member::of_file((kResumeFolder / entry.path().filename()).generic_string(),
                                                 entry.path()));
      }
    }
    std::ranges::sort(files, {}, &archive::Member::path);
  }
  files.insert(files.begin(), {under_standard_name("core.xml", inputs.core),
                               under_standard_name("system.xml", inputs.system),
                               under_standard_name("integrator.xml", inputs.integrator),
                               state ? *state : under_standard_name("state.xml", inputs.state)});
  return files;
}

void write_unit(Sink& output, const UnitDescription& description, const std::vector<archive::Member>& files,
                const std::function<Seal(std::string_view digest)>& sign) {
  SignedContents contents{description};
  for (const archive::Member& file : files) {
    ContentReader bytes(file.content);
    contents.hashes[file.path] = to_hex(crypto::sha256(bytes));
  }
  std::string text = encode(contents);
  Seal seal = sign(crypto::sha256(text));
  std::vector<archive::Member> members{{kDescriptionFile, Content(std::move(text))},
                                       {kSignatureFile, Content(std::move(seal.signature))},
                                       {kCertificateFile, Content(std::move(seal.certificate))},
                                       {kIntermediateFile, Content(std::move(seal.intermediate))}};
  members.insert(members.end(), files.begin(), files.end());
  write_container(output, description.coordinates, members);
}

UnitDescription unpack_unit(Source& input, const crypto::TrustRoot& root, const fs::path& destination) {
  const Coordinates claimed = read_header(input, kWhat);
  archive::TarReader reader(input, kWhat);
  SignedContents contents = read_verified_contents(reader, root);
  if (claimed != contents.description.coordinates) {
    throw Error("the unit is damaged: its header and {} name different units", kDescriptionFile);
  }
  while (const std::optional<archive::TarEntry> entry = reader.next()) {
    const auto listed = contents.hashes.find(entry->path);
    if (listed == contents.hashes.end() || entry->directory) {
      throw Error("the unit holds '{}', which its signature does not cover", printable(entry->path));
    }
    if (save_member(reader, destination / entry->path) != listed->second) {
      throw Error("the unit's {} was altered after it was signed: its SHA-256 is wrong",
                  printable(entry->path));
    }
    contents.hashes.erase(listed);
  }
  if (!contents.hashes.empty()) {
    throw Error("the unit lacks {}, which its signature covers", printable(contents.hashes.begin()->first));
  }
  return contents.description;
}

}  // namespace pleat::unitfile
