#include "envelopes.h"

#include <algorithm>
#include <array>
#include <mutex>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"

#include "codec.h"

namespace pleat::protocol {
namespace {

constexpr int kFormat = 1;

/// By byte. 0xe2 starts the line and paragraph separators.
constexpr std::array<bool, 256> kMayNeedEscape = [] {
  std::array<bool, 256> table{};
  for (std::size_t byte = 0; byte < table.size(); ++byte) {
    table[byte] = byte < 0x20 || byte == '"' || byte == '\\' || byte == 0x7f || byte == 0xe2;
  }
  return table;
}();

constexpr auto may_need_escape = [](unsigned char byte) { return kMayNeedEscape[byte]; };

void write_string(std::string& out, std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kEscapes = "\"\\bfnrt";
  out += '"';
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::size_t plain = std::find_if(text.begin() + i, text.end(), may_need_escape) - text.begin();
    out += text.substr(i, plain - i);
    if (i = plain; i == text.size()) {
      break;
    }
    const auto byte = static_cast<unsigned char>(text[i]);
    const std::string_view three = text.substr(i, 3);
    if (const std::size_t special = kSpecial.find(text[i]); special != std::string_view::npos) {
      out += {'\\', kEscapes[special]};
    } else if (byte < 0x20 || byte == 0x7f) {
      out += fmt::format("\\u{:04x}", byte);
    } else if (three == "\u2028" || three == "\u2029") {
      out += three == "\u2028" ? "\\u2028" : "\\u2029";
      i += 2;
    } else {
      out += text[i];
    }
  }
  out += '"';
}

std::string fraction_text(double number) {
  std::string text = fmt::format("{:.6f}", number);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) {
    text.pop_back();
  }
  return text == "-0" ? "0" : text;
}

void write_value(std::string& out, const Json& value, std::size_t level) {
  if (value.is_string()) {
    write_string(out, value.get_ref<const std::string&>());
    return;
  }
  if (value.is_number_unsigned()) {
    out += std::to_string(value.get<std::uint64_t>());
    return;
  }
  if (!value.is_structured()) {
    out += value.is_number_float() ? fraction_text(value.get<double>()) : dump_json(value);
    return;
  }
  const bool flat = std::none_of(value.begin(), value.end(), [](const Json& x) { return x.is_structured(); });
  out += value.is_object() ? '{' : '[';
  for (auto item = value.begin(); item != value.end(); ++item) {
    if (item != value.begin()) {
      out += flat ? ", " : ",";
    }
    if (!flat) {
      out.append("\n").append(2 * (level + 1), ' ');
    }
    if (value.is_object()) {
      write_string(out, item.key());
      out += ": ";
    }
    write_value(out, *item, level + 1);
  }
  if (!flat) {
    out.append("\n").append(2 * level, ' ');
  }
  out += value.is_object() ? '}' : ']';
}

const char* name_of(std::size_t index) {
  return kEnvelopeNames.names.at(index)
      .data();  // NOLINT(bugprone-suspicious-stringview-data-usage): a literal.
}

Json as_object(const Envelopes& envelopes) {
  Json object;
  for (std::size_t i = 0; i < envelopes.all.size(); ++i) {
    object[name_of(i)] = envelopes.all[i]->value;
  }
  return object;
}

/// The closing quote, in valid JSON: the first that follows an even number of backslashes.
std::size_t end_of_string(std::string_view text, std::size_t at) {
  do {
    at = text.find('"', at + 1);
  } while ((at - text.find_last_not_of('\\', at - 1)) % 2 == 0);
  return at;
}

/// Drops the spacing from a signed text, which is quicker than writing the value again.
void append_compact(std::string& out, std::string_view text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      const std::size_t start = i;
      i = end_of_string(text, start);
      out += text.substr(start, i + 1 - start);
    } else if (text[i] != ' ' && text[i] != '\n') {
      out += text[i];
    }
  }
}

std::string message_of(const Envelopes& envelopes) {
  const bool bare = envelopes.all.size() == 1;
  std::string text;
  for (std::size_t i = 0; i < envelopes.all.size(); ++i) {
    if (!bare) {
      text.append(i == 0 ? "{\"" : ",\"").append(name_of(i)).append("\":");
    }
    append_compact(text, envelopes.all[i]->text);
  }
  return text.append(bare ? "" : "}");
}

}  // namespace

std::string signed_text_of(const Json& value) {
  std::string text;
  write_value(text, value, 0);
  return text;
}

std::string compact_text_of(const Json& value) {
  std::string text;
  append_compact(text, signed_text_of(value));
  return text;
}

std::string signed_text(std::string_view json) {
  return signed_text_of(parse_json(json, "the text"));
}

/// A server never needs the text of most exchanges that it reads.
struct Exchange::Wire {
  Envelopes envelopes;
  std::once_flag written;
  std::string message;
};

const Envelopes& Envelopes::of(const Exchange& exchange) {
  return exchange.wire_->envelopes;
}

Envelopes Envelopes::in(Json message) {
  Envelopes envelopes;
  const bool bare = message.contains("pub-key");
  if (bare) {
    envelopes.put(Envelope::kRequest, message);
  } else {
    member(message, name_of(0));
    envelopes.put(Envelope::kRequest, std::move(message.at(name_of(0))));
  }
  for (std::size_t i = 1; i < kEnvelopeNames.names.size() && message.contains(name_of(i)); ++i) {
    envelopes.put(static_cast<Envelope>(i), std::move(message.at(name_of(i))));
  }
  return envelopes;
}

const Json& Envelopes::at(Envelope envelope) const {
  if (static_cast<std::size_t>(envelope) >= all.size()) {
    throw Error("'{}' is missing", name_of(all.size()));
  }
  return all[static_cast<std::size_t>(envelope)]->value;
}

const std::string& Envelopes::text(Envelope envelope) const {
  at(envelope);
  return all[static_cast<std::size_t>(envelope)]->text;
}

void Envelopes::put(Envelope envelope, Json value) {
  const auto index = static_cast<std::size_t>(envelope);
  if (index > all.size()) {
    throw Error("'{}' is missing", name_of(all.size()));
  }
  all.resize(index);
  std::string text = signed_text_of(value);
  all.push_back(std::make_shared<const Sealed>(Sealed{std::move(value), std::move(text)}));
}

std::string Envelopes::digest(Envelope envelope) const {
  return digest(envelope, at(envelope));
}

std::string Envelopes::digest(Envelope envelope, const Json& own) const {
  crypto::Sha256 hash;
  for (std::size_t i = 0; i < static_cast<std::size_t>(envelope); ++i) {
    hash.write(text(static_cast<Envelope>(i)));
  }
  hash.write(envelope == Envelope::kResults ? text_member(own, "status") + optional_text(own, "sha256")
                                            : signed_text_of(member(own, "data")));
  return hash.digest();
}

Exchange Envelopes::decode() const {
  Exchange exchange;
  for (std::size_t i = 0; i < all.size(); ++i) {
    decode_into(exchange, static_cast<Envelope>(i));
  }
  return attach_to(std::move(exchange));
}

Exchange Envelopes::decode_last(Exchange shorter) const {
  decode_into(shorter, static_cast<Envelope>(all.size() - 1));
  return attach_to(std::move(shorter));
}

/// Also drops the views of later envelopes.
void Envelopes::decode_into(Exchange& exchange, Envelope envelope) const {
  const Json& value = at(envelope);
  if (envelope == Envelope::kRequest) {
    exchange.unit_id_ = to_base64_url(crypto::sha256(base64_member(value, "signature")));
    exchange.request_ = decode_request(member(value, "data"));
  }
  if (envelope <= Envelope::kAssignment) {
    exchange.assignment_ = envelope == Envelope::kAssignment
                               ? std::optional(decode_assignment(member(value, "data")))
                               : std::nullopt;
  }
  if (envelope <= Envelope::kWork) {
    exchange.work_ =
        envelope == Envelope::kWork ? std::optional(decode_work(member(value, "data"))) : std::nullopt;
  }
  exchange.results_ = envelope == Envelope::kResults ? std::optional(decode_results(value)) : std::nullopt;
}

Exchange Envelopes::attach_to(Exchange exchange) const {
  exchange.wire_ = std::make_shared<Exchange::Wire>();
  exchange.wire_->envelopes = *this;
  return exchange;
}

const std::string& Exchange::message() const {
  std::call_once(wire_->written, [&] { wire_->message = message_of(wire_->envelopes); });
  return wire_->message;
}

std::string Exchange::save() const {
  Json saved = as_object(Envelopes::of(*this));
  saved["format"] = kFormat;
  return dump_json(saved);
}

Exchange Exchange::load(std::string_view text, std::string_view what) {
  return read_message(text, what, [](const Json& saved) {
    if (member(saved, "format") != kFormat) {
      throw Error("it has a format that this version of Pleat cannot read; upgrade Pleat");
    }
    return Envelopes::in(saved).decode();
  });
}

std::string Exchange::assignment_json() const {
  return assignment_ ? dump_json(Envelopes::of(*this).at(Envelope::kAssignment).at("data")) : "null";
}

std::string Exchange::work_json() const {
  return work_ ? dump_json(Envelopes::of(*this).at(Envelope::kWork).at("data")) : "null";
}

}  // namespace pleat::protocol
