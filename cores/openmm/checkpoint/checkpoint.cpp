#include "checkpoint.h"

#include <bit>
#include <cstring>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/limits.h"
#include "pleat/contracts/coreapi/exit_code.h"

#include "process/fault.h"

namespace pleat::core {
namespace {

static_assert(std::endian::native == std::endian::little && sizeof(OpenMM::Vec3) == 3 * sizeof(double));

constexpr std::string_view kMagic = "PLEATCKP";
/// Format 1 ends after the native checkpoint, and format 2 before the carryover.
constexpr std::uint64_t kFormat = 3;

class Encoder {
 public:
  explicit Encoder(Sink& output) : output_(output) { buffer_ = kMagic; }

  void count(std::uint64_t value) { buffer_.append(reinterpret_cast<const char*>(&value), sizeof value); }
  void real(double value) { count(std::bit_cast<std::uint64_t>(value)); }

  void text(std::string_view bytes) {
    count(bytes.size());
    buffer_ += bytes;
    if (buffer_.size() > limits::kMiB) {
      flush();
    }
  }

  template <typename Element>
  void array(const std::vector<Element>& values) {
    text({reinterpret_cast<const char*>(values.data()), values.size() * sizeof(Element)});
  }

  void node(const OpenMM::SerializationNode& tree) {
    text(tree.getName());
    const std::map<std::string, std::string> properties = tree.getProperties();
    count(properties.size());
    for (const auto& [name, value] : properties) {
      text(name);
      text(value);
    }
    count(tree.getChildren().size());
    for (const OpenMM::SerializationNode& child : tree.getChildren()) {
      node(child);
    }
  }

  void finish() {
    flush();
    output_.write(hash_.digest());
  }

 private:
  void flush() {
    hash_.write(buffer_);
    output_.write(buffer_);
    buffer_.clear();
  }

  Sink& output_;
  crypto::Sha256 hash_;
  std::string buffer_;
};

class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : left_(bytes) {}

  std::uint64_t count() {
    std::uint64_t value = 0;
    std::memcpy(&value, take(sizeof value), sizeof value);
    return value;
  }

  double real() { return std::bit_cast<double>(count()); }

  std::string text() {
    const std::uint64_t size = count();
    return {take(size), size};
  }

  template <typename Element = OpenMM::Vec3>
  std::vector<Element> array() {
    const std::uint64_t size = count();
    const char* bytes = take(size);
    std::vector<Element> values(size / sizeof(Element));
    std::copy_n(bytes, values.size() * sizeof(Element), reinterpret_cast<char*>(values.data()));
    return values;
  }

  void node(OpenMM::SerializationNode& tree) {
    tree.setName(text());
    for (std::uint64_t left = count(); left > 0; --left) {
      const std::string name = text();
      tree.setStringProperty(name, text());
    }
    for (std::uint64_t left = count(); left > 0; --left) {
      node(tree.getChildren().emplace_back());
    }
  }

 private:
  const char* take(std::uint64_t size) {
    if (size > left_.size()) {
      throw Error("it is cut short");
    }
    return std::exchange(left_, left_.substr(size)).data();
  }

  std::string_view left_;
};

void encode_state(Encoder& out, const OpenMM::State& state) {
  out.count(state.getStepCount());
  out.real(state.getTime());
  out.real(state.getKineticEnergy());
  out.real(state.getPotentialEnergy());
  std::vector<OpenMM::Vec3> box(3);
  state.getPeriodicBoxVectors(box[0], box[1], box[2]);
  out.array(box);
  out.array(state.getPositions());
  out.array(state.getVelocities());
  out.array(state.getForces());
  out.count(state.getParameters().size());
  for (const auto& [name, value] : state.getParameters()) {
    out.text(name);
    out.real(value);
  }
}

OpenMM::State decode_state(Decoder& in) {
  const auto step = static_cast<long long>(in.count());
  OpenMM::State::StateBuilder builder(in.real(), step);
  const double kinetic = in.real();
  builder.setEnergy(kinetic, in.real());
  const std::vector<OpenMM::Vec3> box = in.array();
  builder.setPeriodicBoxVectors(box.at(0), box.at(1), box.at(2));
  builder.setPositions(in.array());
  builder.setVelocities(in.array());
  builder.setForces(in.array());
  std::map<std::string, double> parameters;
  for (std::uint64_t left = in.count(); left > 0; --left) {
    const std::string name = in.text();
    parameters[name] = in.real();
  }
  builder.setParameters(parameters);
  return builder.getState();
}

/// What lies between the magic word and the digest.
std::string_view verified_body(std::string_view bytes) {
  if (bytes.size() < kMagic.size() + kDigestBytes || !bytes.starts_with(kMagic)) {
    throw Error("it is not a checkpoint");
  }
  const std::string_view covered = bytes.substr(0, bytes.size() - kDigestBytes);
  if (!bytes.ends_with(crypto::sha256(covered))) {
    throw Error("its checksum is wrong");
  }
  return covered.substr(kMagic.size());
}

}  // namespace

void write_checkpoint(Sink& output, const Checkpoint& checkpoint) {
  Encoder out(output);
  out.count(kFormat);
  out.text(checkpoint.fingerprint);
  out.text(checkpoint.provenance.platform);
  out.text(checkpoint.provenance.device);
  out.text(checkpoint.provenance.precision);
  out.real(checkpoint.provenance.ns_per_day);
  out.count(checkpoint.outputs.size());
  for (const OutputMark& mark : checkpoint.outputs) {
    out.text(mark.name);
    out.count(mark.length);
    out.text(mark.sha256);
  }
  const Snapshot& snapshot = *checkpoint.snapshot;
  encode_state(out, snapshot.state);
  out.node(snapshot.integrator);
  out.text(snapshot.native_tag);
  out.text(snapshot.native);
  out.text(checkpoint.provenance.kernels);
  out.array(snapshot.pme);
  out.count(snapshot.variables.size());
  for (const auto& [name, values] : snapshot.variables) {
    out.text(name);
    out.array(values);
  }
  out.node(snapshot.carryover);
  out.finish();
}

Checkpoint read_checkpoint(const fs::path& path) {
  const std::string bytes = read_file(path, limits::kUnpackedBytes);
  Decoder in(verified_body(bytes));
  const std::uint64_t format = in.count();
  if (format < 1 || format > kFormat) {
    throw Fault({{coreapi::Outcome::kHostFault,
                  fmt::format("{} has format {}, and this core reads only up to format {}", path.string(),
                              format, kFormat),
                  "Run the unit with the newer core that wrote it"},
                 coreapi::kBadCoreFiles});
  }
  // The elements of a braced list are evaluated in order.
  Checkpoint checkpoint{in.text(), {in.text(), in.text(), in.text(), in.real()}};
  for (std::uint64_t left = in.count(); left > 0; --left) {
    checkpoint.outputs.push_back({in.text(), in.count(), in.text()});
  }
  const auto snapshot = std::make_shared<Snapshot>();
  snapshot->state = decode_state(in);
  in.node(snapshot->integrator);
  snapshot->native_tag = in.text();
  snapshot->native = in.text();
  if (format > 1) {
    checkpoint.provenance.kernels = in.text();
    snapshot->pme = in.array<double>();
    for (std::uint64_t left = in.count(); left > 0; --left) {
      snapshot->variables.push_back({in.text(), in.array()});
    }
  }
  if (format > 2) {
    in.node(snapshot->carryover);
  }
  checkpoint.snapshot = snapshot;
  return checkpoint;
}

}  // namespace pleat::core
