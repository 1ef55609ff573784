#include <fstream>

#include "pleat/base/archive/tar.h"
#include "pleat/contracts/unitfile/result.h"

#include "support/testing.h"

namespace pleat::unitfile {
namespace {

using namespace std::chrono_literals;
using ::testing::ElementsAre;
using ::testing::IsEmpty;

Settings parse(const std::string& options) {
  return parse_settings("<config><numSteps v='1000'/><xtcFreq v='10'/>\n" + options + "</config>",
                        "core.xml");
}

TEST(Settings, HaveCore22sDefaults) {
  const Settings settings = parse("");

  EXPECT_EQ(settings.checkpoint_interval, 50);
  EXPECT_EQ(settings.viewer_interval, 10);
  EXPECT_EQ(settings.trr_interval, 0);
  EXPECT_EQ(settings.precision, "single");
  EXPECT_EQ(settings.max_retries, 2);
  EXPECT_EQ(settings.disable_pme_stream, std::nullopt);
  EXPECT_THAT(settings.warnings, IsEmpty());
}

TEST(Settings, TakeAnIntervalAsStepsOrAsANegativePercentage) {
  for (const auto& [text, steps] : std::map<std::string, int>{
           {"7", 7}, {"0", 0}, {"-5", 50}, {"-5%", 50}, {"-0.7", 7}, {"-0.001", 1}, {"-100", 1000}}) {
    EXPECT_EQ(parse("<CHECKPOINTfreq>" + text + "</CHECKPOINTfreq>").checkpoint_interval, steps) << text;
  }
}

TEST(Settings, KeepAListThatCommentsInterrupt) {
  EXPECT_THAT(
      parse("<xtcAtoms>0,1, <!-- protein -->\n7<!-- ion -->\n<!-- ligand -->9</xtcAtoms>").xtc_atoms.indices,
      ElementsAre(0, 1, 7, 9));
}

TEST(Settings, NameTheLineAndTheOptionOfABadValue) {
  for (const auto& [name, value] :
       std::multimap<std::string, std::string>{{"numSteps", "0"},
                                               {"numSteps", "3000000000"},
                                               {"xtcFreq", "-101"},
                                               {"xtcFreq", "5%"},
                                               {"xtcFreq", "nan"},
                                               {"xtcAtoms", "1,-2"},
                                               {"precision", "half"},
                                               {"forceTolerance", "inf"},
                                               {"minimize", "perhaps"},
                                               {"globalVarFilename", "../a.csv"},
                                               {"globalVarFilename", "checkpoint"}}) {
    EXPECT_ERROR(parse(fmt::format("<{} v='{}'/>", name, value)), "core.xml:2: " + name + " must be");
  }
  EXPECT_ERROR(parse("<trrMinAtom v='5'/><trrMaxAtom v='4'/>"), "trrMaxAtom must be a whole number from 5");
  EXPECT_ERROR(parse_settings("<config><xtcFreq v='1'/></config>", "core.xml"), "numSteps is missing");
  EXPECT_ERROR(parse_settings("<config><numSteps v='1'/></config>", "core.xml"), "xtcFreq is missing");
}

TEST(Settings, SuggestAKnownOption) {
  EXPECT_THAT(parse("<presicion v='mixed'/>").warnings,
              ElementsAre("core.xml:2: unknown option 'presicion' (did you mean 'precision'?)"));
}

TEST(Settings, OfRealProjectsAreUnderstood) {
  REQUIRE_SHARED_DATA("core-xml");
  for (const auto& [name, steps] :
       std::map<std::string, int>{{"real-thirdparty-test-unit.xml", 25'000},
                                  {"rebuilt-alchemiscale-one-line.xml", 2'500'000},
                                  {"rebuilt-perses-moonshot.xml", 1'000'000}}) {
    const Settings settings = parse_settings(read_file(shared_data("core-xml/" + name)), name);
    EXPECT_EQ(settings.steps, steps);
    EXPECT_THAT(settings.warnings, IsEmpty());
  }
}

class Files : public ::testing::Test {
 protected:
  static constexpr WallTime kIssued{1'700'000'000s};

  Files() {
    make_directories(at("resume"));
    for (const char* name :
         {"core.xml", "system.xml.gz", "integrator.xml", "state.xml.bz2", "resume/a.xtc"}) {
      std::ofstream(at(name)) << "contents of " << name;
    }
  }

  fs::path at(const std::string& name) const { return folder_.path() / name; }

  static const crypto::PrivateKey& key() {
    static const crypto::PrivateKey key = crypto::PrivateKey::generate(2048);
    return key;
  }

  static crypto::CertificateTerms terms(const std::string& name, const std::string& usage) {
    return {name, usage, usage != "WS", kIssued - 1h, kIssued + 1h};
  }

  std::string packed_unit() const {
    const crypto::Certificate middle = root_.issue(terms("middle", "AS"), key().public_key(), key());
    const Signer signer{key(), middle.issue(terms("server", "WS"), key().public_key(), key()), middle};
    std::string bytes;
    FunctionSink sink([&](std::string_view piece) { bytes += piece; });
    write_unit(sink, description_, find_inputs(at("")), signer, at("resume"));
    return bytes;
  }

  UnitDescription unpack(std::string bytes) const {
    StringSource source(std::move(bytes));
    remove_tree(at("out"));
    return unpack_unit(source, crypto::TrustRoot(root_), at("out"));
  }

  TemporaryDirectory folder_;
  crypto::Certificate root_ = crypto::Certificate::self_signed(terms("root", ""), key());
  UnitDescription description_{{1, 2, 3, 4}, kIssued, ~std::uint64_t{0}, 310.5};
};

TEST_F(Files, AreFoundInExactlyOneForm) {
  EXPECT_EQ(find_inputs(at("")).state, at("state.xml.bz2"));
  std::ofstream(at("state.xml")) << "another";
  EXPECT_ERROR(find_inputs(at("")), "holds both state.xml and state.xml.bz2");
  EXPECT_ERROR(find_inputs(at("resume")), "has no core.xml");
  EXPECT_ERROR(find_inputs(at("core.xml")), "is not a folder");
}

TEST_F(Files, SurviveAUnitsRoundTrip) {
  EXPECT_EQ(unpack(packed_unit()), description_);
  EXPECT_EQ(read_file(find_inputs(at("out")).system), "contents of system.xml.gz");
  EXPECT_EQ(read_file(at("out/resume/a.xtc")), "contents of resume/a.xtc");
}

TEST_F(Files, CannotBeAddedToAUnitOrTakenFromIt) {
  const std::string whole = packed_unit();
  // The last file takes two blocks, and two more end the archive.
  std::string extended = whole.substr(0, whole.size() - 1024);
  FunctionSink sink([&](std::string_view piece) { extended += piece; });
  archive::TarWriter tar(sink);
  tar.add_bytes("extra", "text");
  tar.finish();

  EXPECT_ERROR(unpack(extended), "'extra', which its signature does not cover");
  EXPECT_FALSE(fs::exists(at("out/extra")));
  EXPECT_ERROR(unpack(whole.substr(0, whole.size() - 2048)), "lacks resume/a.xtc");
}

TEST_F(Files, AreNotWrittenIfTheCertificateWasNotValidAtIssue) {
  description_.issued += 2h;
  EXPECT_ERROR(unpack(packed_unit()), "the unit's certificate");
  EXPECT_FALSE(fs::exists(at("out")));
}

TEST_F(Files, SurviveAResultsRoundTrip) {
  const ResultSummary summary{
      CoreStatus::kHandedBack, {1, 2, 3, 4}, 50, 100, 9, 0.2, "1", "CUDA", "card", "mixed", 7.5};
  std::string bytes;
  FunctionSink sink([&](std::string_view piece) { bytes += piece; });
  write_result(sink, summary, {{kResumeStateFile, at("state.xml.bz2")}});

  const OpenedResult opened = open_result(Content(bytes));
  EXPECT_EQ(opened.summary, summary);
  ASSERT_EQ(opened.files.size(), 1);
  ContentReader in_place(opened.files[0].content);
  EXPECT_EQ(read_all(in_place, 100, opened.files[0].path), "contents of state.xml.bz2");
  EXPECT_ERROR(open_result(Content(bytes.substr(0, bytes.find("contents of") + 5))),
               "not a sound tar archive");

  StringSource newer(bytes.replace(bytes.find("\"format\": 1"), 11, "\"format\": 2"));
  EXPECT_ERROR(read_result_summary(newer), "upgrade Pleat");
}

}  // namespace
}  // namespace pleat::unitfile
