#include "pleat/unitfile/result.h"

#include "pleat/base/error.h"

#include "codec.h"
#include "container.h"

namespace pleat::unitfile {

namespace {

/// Reads the summary, then lets `read_rest` go on with the files.
template <typename ReadRest>
ResultSummary read_result(Source& input, ReadRest read_rest) {
  constexpr const char* kWhat = "the result";
  const Coordinates claimed = read_header(input, kWhat);
  archive::TarReader reader(input, kWhat);
  ResultSummary summary = decode_summary(read_text_member(reader, kSummaryFile, kWhat));
  if (claimed != summary.coordinates) {
    throw Error("the result is damaged: its header and {} name different units", kSummaryFile);
  }
  read_rest(reader);
  return summary;
}

}  // namespace

void write_result(Sink& output, const ResultSummary& summary, const std::vector<PackedFile>& files) {
  write_container(output, summary.coordinates, {{kSummaryFile, encode(summary)}}, files);
}

ResultSummary read_result_summary(Source& input) {
  return read_result(input, [](archive::TarReader&) {});
}

ResultSummary unpack_result(Source& input, const fs::path& destination) {
  return read_result(input,
                     [&](archive::TarReader& reader) { archive::extract_unsynced(reader, destination); });
}

}  // namespace pleat::unitfile
