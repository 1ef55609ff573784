// What the signed messages between a client and its servers say (docs/protocol.md). Every `sha256` here is 32
// raw bytes, whatever its spelling on the wire. Text from the other side may hold anything.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "pleat/base/clock.h"
#include "pleat/base/enum_names.h"

namespace pleat::protocol {

/// Requests and replies that carry this header with this value may use Pleat's extensions.
inline constexpr const char* kExtensionsHeader = "Pleat-Extensions";
inline constexpr const char* kExtensionsVersion = "1";
/// On a PUT, with the value "1": if that completes the upload, the answer may be the receipt.
inline constexpr const char* kReceiptHeader = "Pleat-Receipt";

inline constexpr const char* kAssignPath = "/api/assign";
inline constexpr const char* kResultsPath = "/api/results";
inline constexpr const char* kUnitPath = "/api/unit";
/// GET: the lab's root certificate, in PEM form. Nothing vouches for it: compare its fingerprint.
inline constexpr const char* kRootPath = "/root.pem";

/// On a refusal, with the value "1": another machine uses the same client key.
inline constexpr const char* kSharedKeyHeader = "Pleat-Shared-Key";

inline constexpr int kHoursPerWeek = 168;

struct CpuOffer {
  /// amd64, x86 or arm64
  std::string architecture = "amd64";
  /// 0 in a request for GPU work only.
  int count = 0;
  std::string vendor;
  /// From CPUID, packed as v8 packs them.
  std::uint64_t signature = 0;
  int family = 0;
  int model = 0;
  int stepping = 0;
  std::uint64_t features = 0;
  std::uint64_t extended_features = 0;
  std::uint64_t features_80000001 = 0;
};

/// A GPU as one API sees it.
struct GpuApi {
  int platform = 0;
  int device = 0;
  /// For CUDA, the compute capability ("8.9") and the CUDA version that the driver offers ("12.4").
  std::string compute;
  std::string driver;
};

struct GpuOffer {
  /// "gpu:01:00:00"; anything but "cpu".
  std::string id;
  /// nvidia, amd or intel
  std::string kind;
  int pci_vendor = 0;
  int pci_device = 0;
  std::optional<GpuApi> cuda;
  std::optional<GpuApi> hip;
  std::optional<GpuApi> opencl;
  /// The card's own memory; 0 if unknown.
  std::uint64_t memory_bytes = 0;
  /// Whether it computes with 64-bit numbers. v8 does not say.
  std::optional<bool> double_precision;
  /// For people; may be empty.
  std::string name;
};

/// One run of a daemon with a key. Two copies of a key soon disagree about it.
struct Session {
  /// How many runs have used the key, this one included. 0 if the client does not say.
  std::int64_t number = 0;
  /// Random.
  std::string id;
};

struct Request {
  WallTime time;
  /// The client's own count of units, from 1.
  std::uint64_t number = 1;
  std::string user;
  std::int64_t team = 0;
  std::string passkey;
  std::string os_version;
  std::string os_type = "linux";
  std::uint64_t memory_bytes = 0;
  std::string cause = "any";
  bool beta = false;
  std::uint64_t project_key = 0;
  CpuOffer cpu;
  std::vector<GpuOffer> gpus;
  std::vector<std::int64_t> excluded_projects;
  /// Filled in from the key when the request is signed: 32 raw bytes.
  std::string client_id;
  /// How much of a week the slot expects to fold, from 1.
  int hours_per_week = kHoursPerWeek;
  /// The share of the device that it uses while it folds, from 1.
  int usage_percent = 100;
  /// What the volunteer calls the machine; may be empty.
  std::string machine;
  Session session;
  /// Only in a request that was decoded, such as "Pleat 0.2.0".
  std::string client_version;
};

struct CoreReference {
  int type = 0;
  std::string url;
  std::string sha256;
};

struct Assignment {
  WallTime time;
  /// v8 reaches this host by https on port 443. Use work_server_url().
  std::string ws;
  /// Empty from a plain v8 server.
  std::string ws_url;
  std::int64_t project = 0;
  std::chrono::seconds deadline{};
  std::chrono::seconds timeout{};
  std::int64_t credit = 0;
  int cpus = 0;
  std::optional<int> min_cpus;
  std::optional<int> max_cpus;
  /// Ids from the request; empty for CPU work.
  std::vector<std::string> gpus;
  CoreReference core;
  /// The project lets its units run beside others on one GPU.
  bool share_gpu = false;
  /// The folding time that the unit should take this slot at its usage, not counting its hours off. Only if
  /// the server has measured the slot.
  std::optional<std::chrono::seconds> estimate;
  /// The version of the lab's statement of its keys, which the client must have; 0 if there is none.
  std::int64_t key_statement = 0;
  /// The project's own words; may be empty.
  std::string title;
  std::string description;
  std::string cause;
  /// The most that a quick return multiplies the credit by. A plain v8 server has no such limit.
  std::optional<int> max_bonus;
};

/// The `wu` envelope.
struct Work {
  WallTime time;
  /// Use collection_server_urls().
  std::vector<std::string> cs;
  std::vector<std::string> cs_urls;
  int run = 0;
  int clone = 0;
  int gen = 0;
  std::string sha256;
  /// Of the payload. A plain v8 server does not say.
  std::optional<std::uint64_t> size;
  std::optional<std::chrono::seconds> estimate;
  /// The server signs its verdicts, so no unsigned answer is one. Every Pleat server promises this.
  bool receipts = true;
  /// The time that the whole unit simulates; 0 if the server does not say.
  std::uint64_t simulated_fs = 0;
  /// It is a spot check of another host's result.
  bool is_check = false;
  /// The signature inside the payload, with which a server that lacks the key can pack it again; may be
  /// empty.
  std::string seal;
};

/// kReturned, a unit handed back with its checkpoint, is an extension.
enum class ResultStatus { kOk, kFailed, kDumped, kReturned };
inline constexpr EnumNames<ResultStatus, 4> kResultStatusNames{{"ok", "failed", "dumped", "returned"}};

struct Results {
  ResultStatus status = ResultStatus::kOk;
  /// Empty for a dump.
  std::string sha256;
};

enum class Verdict {
  /// The server has the upload (or dump) safe. It earns credit only if it is a finished unit.
  kAccepted,
  /// The unit was already finished, by another upload.
  kDuplicate,
  kRejected,
  kExpired,
  /// Only in answer to kUnitPath: carry on.
  kWanted,
};
inline constexpr EnumNames<Verdict, 5> kVerdictNames{
    {"accepted", "duplicate", "rejected", "expired", "wanted"}};

struct Receipt {
  std::string unit_id;
  /// Of the upload; empty for a dump and in answer to kUnitPath.
  std::string sha256;
  WallTime time;
  Verdict verdict = Verdict::kWanted;
  std::int64_t credit = 0;
  std::string reason;
};

/// The points for a unit returned `elapsed` after it was requested, with the bonus for a quick return.
std::int64_t estimate_credit(const Assignment& assignment, Duration elapsed);

/// How people name the client with that id, in 16 hexadecimal digits.
std::string host_id(std::string_view client_id);

/// Base URLs, with no final slash: append one of the paths.
std::string work_server_url(const Assignment& assignment);
std::vector<std::string> collection_server_urls(const Work& work);
/// An entry of `assignment-servers` as a base URL: a bare host means https on port 443.
std::string server_url(std::string_view host_or_url);

/// GET, with Range.
std::string unit_data_path(std::string_view unit_id);
/// PUT the raw bytes from `offset` on.
std::string unit_result_path(std::string_view unit_id, std::uint64_t offset);

}  // namespace pleat::protocol
