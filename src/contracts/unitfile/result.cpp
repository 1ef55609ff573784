#include "pleat/contracts/unitfile/result.h"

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
  OpenedResult result{summary};
  for (const PackedFile& file : files) {
    result.files.push_back(archive::Member::of_file(file.name, file.source));
  }
  write_result(output, result);
}

void write_result(Sink& output, const OpenedResult& result) {
  std::vector<archive::Member> members{{kSummaryFile, Content(encode(result.summary))}};
  members.insert(members.end(), result.files.begin(), result.files.end());
  write_container(output, result.summary.coordinates, members);
}

ResultSummary read_result_summary(Source& input) {
  return read_result(input, [](archive::TarReader&) {});
}

OpenedResult open_result(const Content& result) {
  ContentReader input(result);
  OpenedResult opened;
  opened.summary = read_result(input, [&](archive::TarReader& reader) {
    opened.files = reader.rest_in(result.part(kHeaderBytes, result.size() - kHeaderBytes));
  });
  return opened;
}

}  // namespace pleat::unitfile
