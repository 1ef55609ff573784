#include "pleat/unitfile/result.h"

#include "pleat/base/error.h"

#include "codec.h"
#include "container.h"

namespace pleat::unitfile {

void write_result(Sink& output, const ResultSummary& summary, const std::vector<PackedFile>& files) {
  write_container(output, summary.coordinates, {{kSummaryFile, encode(summary)}}, files);
}

ResultSummary unpack_result(Source& input, const fs::path& destination) {
  constexpr const char* kWhat = "the result";
  const Coordinates claimed = read_header(input, kWhat);
  archive::TarReader reader(input, kWhat);
  ResultSummary summary = decode_summary(read_text_member(reader, kSummaryFile, kWhat));
  if (claimed != summary.coordinates) {
    throw Error("the result is damaged: its header and {} name different units", kSummaryFile);
  }
  make_directories(destination);
  archive::extract(reader, destination);
  return summary;
}

}  // namespace pleat::unitfile
