#include <algorithm>
#include <set>

#include "pleat/base/command_line.h"
#include "pleat/base/files.h"
#include "pleat/base/text.h"
#include "pleat/client/config/options.h"
#include "pleat/client/config/saving.h"
#include "pleat/client/config/settings.h"
#include "pleat/client/config/shown.h"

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

  EXPECT_EQ(settings.lab.user, "Zoë & co");
  EXPECT_EQ(settings.lab.team, 123);
  EXPECT_TRUE(settings.exit_when_done);
  EXPECT_FALSE(settings.gpu);
  EXPECT_EQ(settings.max_units, 0);
  EXPECT_THAT(settings.lab.assignment_servers, ElementsAre("https://lab.example", "http://[::1]:8080"));
  EXPECT_EQ(settings.lab.trust_root, "/etc/pleat/root.pem");
}

TEST(Config, AWebhooksHostChoosesItsFormatUnlessThatIsSet) {
  const auto format = [](const std::string& url, const std::string& more = "") {
    return to_settings(parse("<webhook v='" + url + "'/>" + more)).alerts.format;
  };

  EXPECT_EQ(format("https://Hooks.Slack.com/services/a"), WebhookFormat::kSlack);
  EXPECT_EQ(format("https://discord.com/api/webhooks/1/a"), WebhookFormat::kDiscord);
  EXPECT_EQ(format("https://ptb.discordapp.com:443/api/webhooks/1/a"), WebhookFormat::kDiscord);
  EXPECT_EQ(format("https://notslack.com/hooks.slack.com"), WebhookFormat::kNtfy);
  EXPECT_EQ(format("https://discord.com.example/a"), WebhookFormat::kNtfy);
  EXPECT_EQ(format("https://discord.com/a/slack", "<webhook-format v='slack'/>"), WebhookFormat::kSlack);
}

TEST(Config, ContactsNobodyByDefault) {
  EXPECT_THAT(to_settings({}).lab.assignment_servers, ElementsAre());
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

  EXPECT_EQ(settings.lab.user, "file");
  EXPECT_EQ(settings.lab.team, 2);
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

TEST(Config, TheReferenceNamesEveryUnusedOptionAndNoOptionThatIsGone) {
  const std::string page = read_file(fs::path(PLEAT_SOURCE_DIR) / "docs/configuration.md");
  const std::size_t unused = page.find("## Accepted and unused");
  for (const Option& option : unused_options()) {
    EXPECT_NE(page.find(fmt::format("`{}`", option.name), unused), std::string::npos) << option.name;
  }
  for (const std::string& row : split(page.substr(0, unused), "\n")) {
    if (row.starts_with("| `") && row[3] >= 'a') {
      const Option* option = find_option(row.substr(3, row.find('`', 3) - 3));
      EXPECT_TRUE(option != nullptr && !is_unused(*option)) << row;
    }
  }
}

TEST(Config, TheSampleAndExamplesLoadWithoutAWarning) {
  int count = 0;
  for (const auto& file : fs::recursive_directory_iterator(fs::path(PLEAT_SOURCE_DIR) / "config")) {
    if (file.path().extension() == ".xml") {
      EXPECT_THAT(parse_config(read_file(file), file).warnings, ElementsAre()) << file;
      ++count;
    }
  }
  EXPECT_GE(count, 4);
}

TEST(Config, NoOptionIsDeclaredTwiceAndEveryPathIsLocal) {
  std::set<std::string_view> names;
  for (const Option& option : options()) {
    EXPECT_TRUE(names.insert(option.name).second) << option.name;
    EXPECT_TRUE(option.type != Type::kPath || option.reach == Reach::kLocal) << option.name;
  }
}

TEST(Config, FollowsFahClientsRulesOfPrecedence) {
  const Config config =
      parse(R"(<user value='b' v='a'/> <cause v='x'>cancer</cause> <team v='1'/> <team v='2'/>
    <checkpoint v='7'/> <checkpoint v='9' default='true'/> <cpus v='3' default='true'/>
    <proxy><![CDATA[a&b:1]]></proxy> <key v='5'/> <on-idle/> <passkey/> <proxy-user></proxy-user>)");

  EXPECT_EQ(config.values, (Values{{"user", "a"},
                                   {"cause", "cancer"},
                                   {"team", "2"},
                                   {"checkpoint", "7"},
                                   {"cpus", "3"},
                                   {"proxy", "a&b:1"},
                                   {"project-key", "5"},
                                   {"idle", "true"},
                                   {"passkey", ""},
                                   {"proxy-user", ""}}));
}

TEST(Config, NamesTheLineAndCauseOfASlip) {
  const std::vector<std::pair<std::string, std::string>> slips = {
      {"<user v=‘me’/>", "a curly quote"},
      {"<user v='me’/>", "a curly quote"},
      {"<user v='me/>", "no closing quote"},
      {"<user v=me/>", "no opening quote"},
      {"<user v='R&D'/>", "a bare &"},
      {"<user>R &amp D</user>", "a bare &"},
      {"<user v='me'>", "<user> is never closed"},
      {"<user v='me'", "<user has no end"},
      {"<slot id='0' type='GPU'>", "<slot> is never closed"},
      {"</slot>", "closes no open <slot>"},
      {"<!-- note", "never closed"},
      {"<user\u00a0v='me'/>", "a no-break space"},
      {"<user><name>me</name></user>", "holds another element"},
      {"<team v='12,345'/>", "with no separator"},
      {"<team v='0x10'/>", "a whole number"}};
  for (const auto& slip : slips) {
    EXPECT_THAT([&] { parse("<gpu/>\n" + slip.first + "\n<cpus v='1'/>\n<slot id='1' type='CPU'/>"); },
                testing::ThrowsMessage<Error>(AllOf(HasSubstr("config.xml:3: "), HasSubstr(slip.second))))
        << slip.first;
  }
  EXPECT_EQ(parse("<!-- R&D’s <rig> --><User>“R&amp;D”</USER>").values.at("user"), "“R&D”");
}

TEST(Config, ReportsAnUnusedOptionOnceAndWhateverElseItSkips) {
  EXPECT_THAT(
      parse("<max-queue v='2'/>\n<slot id='0' type='GPU' cpus='2'><max-queue v='3'/></slot>\nteam v='1'/>")
          .warnings,
      testing::UnorderedElementsAre(HasSubstr(":2: max-queue is accepted and unused"),
                                    HasSubstr(":3: skipping the attribute 'cpus'"),
                                    HasSubstr(":4: skipping text")));
}

TEST(Config, IncludesFilesRelativeToTheOneThatNamesThem) {
  const TemporaryDirectory folder;
  const auto write = [&](const char* name, const char* text) {
    write_file_atomically(folder.path() / name, text);
  };
  const auto load = [&] { return load_config({"--data-directory", folder.path()}); };
  make_directories(folder.path() / "more");
  write("config.xml", "<config><user v='a'/><include file='more/b.xml' children='true'/></config>");
  write("more/b.xml", "<any><user v='b'/><tls-ca-file v='ca.pem'/><include file='slot.xml'/></any>");
  write("more/slot.xml", "<slot id='4' type='CPU'/>");

  EXPECT_EQ(to_settings(load()).lab.user, "b");
  EXPECT_EQ(to_settings(load()).tls_ca_file, folder.path() / "more/ca.pem");
  EXPECT_EQ(load().slots.at(0).id, 4);
  EXPECT_EQ(apply_edits(load(), {SetOption{.name = "user", .value = "c"}}, Reach::kLocal).values.at("user"),
            "c");
  EXPECT_ERROR(apply_edits(load(), {SetOption{.name = "user"}}, Reach::kLocal), "includes");
  EXPECT_ERROR(apply_edits(load(), {DeleteSlot{4}}, Reach::kLocal), "edit it there");

  write("more/slot.xml", "\n<team v='x'/>");
  EXPECT_ERROR(load(), "more/slot.xml:2: team must be");
  write("more/slot.xml", "<include file='slot.xml'/>");
  EXPECT_ERROR(load(), "includes itself");
}

TEST(Shown, GivesFahClientsDefaultsAndSpellings) {
  const Config config = parse("<power v='Light'/><password v='pw'/><proxy v='socks5://a:b@host:1'/>");
  const auto value = [&](const char* name, Secrets secrets = Secrets::kMasked) {
    return show_option(config, 3, *find_option(name), secrets).value;
  };

  EXPECT_EQ(value("power"), "Light");
  EXPECT_EQ(value("cause"), "ANY");
  EXPECT_EQ(value("next-unit-percentage"), "99");
  EXPECT_EQ(value("max-packet-size"), "normal");
  EXPECT_EQ(value("machine-id"), "3");
  EXPECT_EQ(value("gpu-index"), std::nullopt);
  EXPECT_EQ(value("password"), "*****");
  EXPECT_EQ(value("password", Secrets::kShown), "pw");
  EXPECT_EQ(value("proxy"), "socks5://*****@host:1");
}

Config edited(const std::string& text, const std::vector<Edit>& edits, Reach from = Reach::kLocal,
              const std::vector<SlotConfig>& automatic = {}) {
  return apply_edits(parse_config(text, "/config.xml"), edits, from, automatic);
}

TEST(Edits, ChangeOnlyTheElementsConcerned) {
  const Config config = edited(
      "Mine\n<?xml version='1.0'?>\n<config>\n  <!-- who -->\n  <User value='a'/>\n  <team>1</team>\n"
      "  <gpu/>\n\n  <cause v='x'/> <!-- why -->\n\n  <slot id='0' type='SMP'/>\n  <slot id='2' "
      "type='GPU'/>\n"
      "</config>\n",
      {SetOption{.name = "user", .value = "R&D's"}, SetOption{.name = "team", .value = "2"},
       SetOption{.name = "gpu"}, SetOption{.name = "power", .value = "light"}, DeleteSlot{2},
       ModifySlot{0, SlotType::kCpu, {{.name = "cpus", .value = "2"}}}, AddSlot{SlotType::kGpu}});

  EXPECT_EQ(
      config.text,
      "Mine\n<?xml version='1.0'?>\n<config>\n  <!-- who -->\n  <User value='R&amp;D&apos;s'/>\n"
      "  <team v='2'/>\n\n  <cause v='x'/> <!-- why -->\n  <power v='light'/>\n\n"
      "  <slot id='0' type='SMP'>\n    <cpus v='2'/>\n  </slot>\n  <slot id='1' type='GPU'/>\n</config>\n");
}

TEST(Edits, KeepLineEndsAndQuotesButSaveAsUtf8) {
  EXPECT_EQ(
      edited("<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?>\r\n<config>\r\n\t<user "
             "v=\"Zo\xeb\"/>\r\n</config>",
             {SetOption{.name = "team", .value = "1"}})
          .text,
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\r\n<config>\r\n\t<user v=\"Zoë\"/>\r\n\t<team v=\"1\"/>\r\n"
      "</config>");
}

TEST(Edits, OfAnAutomaticSlotDeclareThemAll) {
  const std::vector<SlotConfig> automatic = {{0, SlotType::kGpu, {{"gpu-id", "a"}}},
                                             {2, SlotType::kGpu, {{"gpu-id", "b"}}}};

  const Config config = edited("<config/>", {SetOption{2, "cuda", "no"}}, Reach::kNetwork, automatic);

  EXPECT_THAT(config.slots,
              ElementsAre(automatic[0], SlotConfig{2, SlotType::kGpu, {{"gpu-id", "b"}, {"cuda", "false"}}}));
  EXPECT_ERROR(edited("<config/>", {DeleteSlot{1}}, Reach::kLocal, automatic), "there is no slot 1");
}

TEST(Edits, ThatDeleteTheLastSlotLetNoAutomaticOneTakeItsPlace) {
  const std::string text = "<config><slot id='0' type='CPU'/></config>";
  const Values none_made{{"gpu", "false"}, {"smp", "false"}};

  EXPECT_EQ(edited(text, {DeleteSlot{0}}).values, none_made);
  EXPECT_EQ(edited("<config/>", {DeleteSlot{0}}, Reach::kNetwork, {{0, SlotType::kCpu}}).values, none_made);
  EXPECT_EQ(edited(text, {DeleteSlot{0}, AddSlot{SlotType::kGpu}}).values, Values());
}

TEST(Edits, NeverSaveTheMaskAsALogin) {
  EXPECT_ERROR(edited("<config><proxy v='a:b@host:1'/></config>",
                      {SetOption{.name = "proxy", .value = "*****@host:2"}}),
               "write the login out");
}

TEST(Edits, FromTheNetworkChooseNoCodeAndMayEchoWhatWasShown) {
  const std::string text = "<config><password v='pw'/><sandbox v='off'/><proxy v='a:b@host:1'/></config>";

  EXPECT_EQ(
      edited(text,
             {SetOption{.name = "password", .value = "*****"}, SetOption{.name = "sandbox", .value = "off"},
              SetOption{.name = "proxy", .value = "*****@host:1"}, SetOption{.name = "extra-core-args"}},
             Reach::kNetwork)
          .text,
      text);
  EXPECT_ERROR(edited(text, {SetOption{.name = "sandbox"}}, Reach::kNetwork),
               "cannot be set over the network");
  EXPECT_ERROR(
      edited(text, {AddSlot{SlotType::kCpu, {{.name = "extra_core_args", .value = "-x"}}}}, Reach::kNetwork),
      "cannot be set over the network");
  EXPECT_ERROR(edited(text, {SetOption{.name = "tema", .value = "1"}}), "did you mean 'team'?");
}

TEST(Saving, KeepsTheModeALinkAndTheNewestBackups) {
  const TemporaryDirectory folder;
  const fs::path real = folder.path() / "real.xml";
  write_file_atomically(real, "<config><config-rotate-max v='2'/></config>", 0640);
  fs::create_symlink(real, folder.path() / "config.xml");

  for (const char* team : {"1", "2", "3", "4"}) {
    edit_file(load_config({"--data-directory", folder.path(), "--user=flag"}),
              {SetOption{.name = "team", .value = team}});
  }

  EXPECT_THAT(read_file(real), AllOf(HasSubstr("<team v='4'/>"), Not(HasSubstr("flag"))));
  EXPECT_EQ(fs::status(real).permissions(), static_cast<fs::perms>(0640));
  std::vector<fs::path> backups(fs::directory_iterator(folder.path() / "configs"), {});
  std::ranges::sort(backups);
  ASSERT_EQ(backups.size(), 2);
  EXPECT_THAT(read_file(backups[0]), HasSubstr("<team v='2'/>"));
  EXPECT_THAT(read_file(backups[1]), HasSubstr("<team v='3'/>"));
}

}  // namespace
}  // namespace pleat::config
