#include "pleat/contracts/protocol/lab_news.h"

#include "pleat/base/json_integer.h"
#include "pleat/base/text.h"

namespace pleat::protocol {
namespace {

constexpr const char* kLabAnswer = "the lab's answer";

Json rank_json(const std::optional<Rank>& rank) {
  return rank
             ? Json{{"rank", rank->place}, {"of", rank->of}, {"units", rank->units}, {"points", rank->points}}
             : Json();
}

std::optional<Rank> read_rank(const Json& rank) {
  const auto count = [&](const char* name) { return integer_at<std::int64_t>(rank, name, kLabAnswer); };
  return rank.is_null() ? std::nullopt
                        : std::optional(Rank{count("rank"), count("of"), count("units"), count("points")});
}

}  // namespace

bool is_version(std::string_view text) {
  const std::vector<std::string> numbers = split(text, ".");
  return numbers.size() == 3 && text.size() < 20 && join(numbers, ".") == text &&
         text.find_first_not_of("0123456789.") == std::string_view::npos;
}

std::string lab_news_reply(const LabNews& news) {
  return dump_json({{"title", news.title},
                    {"client_version", news.client_version},
                    {"user", rank_json(news.user)},
                    {"team", rank_json(news.team)}});
}

LabNews read_lab_news(std::string_view reply) {
  return decode_json(reply, kLabAnswer, [](const Json& json) {
    const std::string version = json.value("client_version", "");
    return LabNews{printable(json.value("title", ""), 100), is_version(version) ? version : "",
                   read_rank(json.value("user", Json())), read_rank(json.value("team", Json()))};
  });
}

}  // namespace pleat::protocol
