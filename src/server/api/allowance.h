// Bounds on the bytes that the requests under way hold in this process, in memory or in open files.
#pragma once

#include <map>
#include <mutex>

#include "incoming.h"

namespace pleat::server {

/// The bytes of each holder. Safe from any thread.
class Ledger {
 public:
  /// Counts against its holder for as long as it lives.
  class Entry {
   public:
    Entry(Ledger& ledger, std::string holder) : ledger_(ledger), holder_(std::move(holder)) {}
    Entry(const Entry&) = delete;
    Entry& operator=(const Entry&) = delete;
    ~Entry() { resize(0, 0); }

    /// False, with no change, if the holder would pass the limit. A limit of 0 is none.
    bool resize(std::uint64_t bytes, std::uint64_t limit);

   private:
    Ledger& ledger_;
    std::string holder_;
    std::uint64_t bytes_ = 0;
  };

 private:
  std::mutex mutex_;
  std::map<std::string, std::uint64_t> held_;
};

/// Memory for a message whose signatures cannot be checked until more of it has come.
class UnverifiedAllowance {
 public:
  /// No real message is larger without its payload, so this much is never refused.
  static constexpr std::uint64_t kFreeBytes = 32 << 10;

  UnverifiedAllowance(Ledger& ledger, const Incoming& incoming);
  /// Throws Unavailable.
  void resize(std::uint64_t bytes);

 private:
  Ledger::Entry of_address_;
  Ledger::Entry of_all_;
};

/// Disk for the upload of a known host.
class UploadAllowance {
 public:
  UploadAllowance(Ledger& ledger, const Incoming& incoming, const std::string& client_id);
  /// Throws Unavailable.
  void resize(std::uint64_t bytes);

 private:
  std::shared_ptr<const ServiceOptions> options_;
  Ledger::Entry of_host_;
  Ledger::Entry of_address_;
};

}  // namespace pleat::server
