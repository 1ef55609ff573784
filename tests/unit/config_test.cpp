#include "pleat/base/arguments.h"
#include "pleat/base/files.h"
#include "pleat/config/options.h"
#include "pleat/config/settings.h"

#include "support/testing.h"

namespace pleat::config {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

Config parse(const std::string& body) {
  return parse_config("<config>\n" + body + "\n</config>", "/etc/pleat/config.xml");
}

TEST(Config, ReadsEveryFormOfAValue) {
  const Settings settings = to_settings(parse(R"(
    <user value=" Zoë &amp; co "/> <team>0123</team> <exit_when_done/> <GPU v='No'/> <max-units v=''/>
    <assignment-servers>lab.example, HTTP://[::1]:8080/</assignment-servers> <trust-root v='root.pem'/>)"));

  EXPECT_EQ(settings.user, "Zoë & co");
  EXPECT_EQ(settings.team, 123);
  EXPECT_TRUE(settings.exit_when_done);
  EXPECT_FALSE(settings.gpu);
  EXPECT_EQ(settings.max_units, 0);
  EXPECT_THAT(settings.assignment_servers, ElementsAre("https://lab.example", "http://[::1]:8080"));
  EXPECT_EQ(settings.trust_root, "/etc/pleat/root.pem");
}

TEST(Config, ContactsNobodyByDefault) {
  EXPECT_THAT(to_settings({}).assignment_servers, ElementsAre());
}

TEST(Config, ASlotOverridesTheDaemonsValueButCountsItsOwnUnits) {
  const Settings settings = to_settings(parse(R"(<cpus v='2'/> <checkpoint v='5'/> <max-units v='9'/>
    <slot id='3' type='smp'><cpus v='8'/><project-key v='18446744073709551615'/></slot>)"));

  ASSERT_EQ(settings.slots.size(), 1);
  EXPECT_EQ(settings.slots[0].settings.cpus, 8);
  EXPECT_EQ(settings.slots[0].settings.checkpoint_minutes, 5);
  EXPECT_EQ(settings.slots[0].settings.project_key, UINT64_MAX);
  EXPECT_EQ(settings.slots[0].settings.max_units, 0);
  EXPECT_EQ(settings.max_units, 9);
}

TEST(Config, ListsEveryBadValueWithItsLine) {
  const std::string bad =
      "<team v='12,345'/>\n<sandbox v='on'/>\n<slot id='0' type='TPU'/>\n<passkey v='secret'/>";

  EXPECT_ERROR(parse(bad), "config.xml:2: team must be a whole number from 0 to 2147483647, not '12,345'");
  EXPECT_ERROR(parse(bad), "config.xml:3: sandbox must be one of auto, required, off");
  EXPECT_ERROR(parse(bad), "config.xml:4: a slot's type must be GPU or CPU");
  EXPECT_THAT([&] { parse(bad); },
              testing::ThrowsMessage<Error>(AllOf(HasSubstr(":5: passkey"), Not(HasSubstr("secret")))));
  EXPECT_ERROR(parse("<user v=“me”/>"), "config.xml:2: the XML is broken");
  EXPECT_ERROR(parse("<user val='me'/>"), "config.xml:2: <user> has the attribute 'val' but no value");
}

TEST(Config, SkipsAnUnknownOptionWithASuggestion) {
  EXPECT_THAT(
      parse("<usre v='me'/>").warnings,
      ElementsAre("/etc/pleat/config.xml:2: skipping the unknown option 'usre'; did you mean 'user'?"));
}

TEST(Config, FlagsWinOverTheFileInTheDataDirectory) {
  const TemporaryDirectory folder;
  write_file_atomically(folder.path() / "config.xml", "<config><user v='file'/><team v='1'/></config>");

  const Settings settings =
      to_settings(load_config({"--data-directory", folder.path(), "--team=2", "--exit-when-done"}));

  EXPECT_EQ(settings.user, "file");
  EXPECT_EQ(settings.team, 2);
  EXPECT_TRUE(settings.exit_when_done);
  EXPECT_THROW(load_config({"--tema=2"}), UsageError);
  EXPECT_ERROR(load_config({"--user"}), "--user needs a value");
  EXPECT_ERROR(load_config({"--config=/absent.xml"}), "cannot open /absent.xml");
}

TEST(Config, PrintsWhatItWouldReadWithSecretsMasked) {
  const Config config = parse("<user v='a&lt;b'/><slot id='1' type='GPU'><cuda v='no'/></slot>");
  EXPECT_EQ(to_xml(parse_config(to_xml(config), "config.xml")).find("a&lt;b"), to_xml(config).find("a&lt;b"));
  EXPECT_FALSE(to_settings(parse_config(to_xml(config), "config.xml")).slots.at(0).settings.cuda);
  EXPECT_THAT(to_xml(parse("<proxy-pass v='hunter2'/>")),
              AllOf(HasSubstr("*****"), Not(HasSubstr("hunter2"))));
}

TEST(Config, EveryOptionIsDocumentedWithItsDefault) {
  std::string manual;
  for (const fs::directory_entry& page : fs::directory_iterator(fs::path(PLEAT_SOURCE_DIR) / "docs")) {
    manual += page.path().extension() == ".md" ? read_file(page) : "";
  }
  for (const Option& option : options()) {
    const std::string value = option.default_value.empty() ? "" : fmt::format("`{}` ", option.default_value);
    EXPECT_THAT(manual, HasSubstr(fmt::format("| `{}` | {}|", option.name, value)));
  }
}

TEST(Config, TheSampleAndRealFilesLoad) {
  const fs::path sample = fs::path(PLEAT_SOURCE_DIR) / "config/config.xml";
  EXPECT_THAT(parse_config(read_file(sample), sample).warnings, ElementsAre());
  REQUIRE_SHARED_DATA();
  for (const fs::directory_entry& file : fs::directory_iterator(shared_data("config"))) {
    const Settings settings = to_settings(parse_config(read_file(file), file));
    EXPECT_THAT(settings.user, testing::AnyOf("ExampleUser", "Anonymous")) << file;
    EXPECT_EQ(settings.proxy, "") << file;
  }
}

}  // namespace
}  // namespace pleat::config
