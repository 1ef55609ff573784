#include "envelopes.h"

#include <algorithm>

#include "pleat/base/crypto/hash.h"
#include "pleat/base/encoding.h"

#include "codec.h"

namespace pleat::protocol {
namespace {

constexpr int kFormat = 1;

void write_string(std::string& out, std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kEscapes = "\"\\bfnrt";
  out += '"';
  for (std::size_t i = 0; i < text.size(); ++i) {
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
    object[name_of(i)] = envelopes.all[i];
  }
  return object;
}

}  // namespace

std::string signed_text_of(const Json& value) {
  std::string text;
  write_value(text, value, 0);
  return text;
}

std::string signed_text(std::string_view json) {
  return signed_text_of(parse_json(json, "the text"));
}

const Envelopes& Envelopes::of(const Exchange& exchange) {
  return *exchange.envelopes_;
}

Envelopes Envelopes::in(const Json& message) {
  Envelopes envelopes;
  const bool bare = message.contains("pub-key");
  envelopes.put(Envelope::kRequest, bare ? message : member(message, name_of(0)));
  for (std::size_t i = 1; i < kEnvelopeNames.names.size() && message.contains(name_of(i)); ++i) {
    envelopes.put(static_cast<Envelope>(i), message.at(name_of(i)));
  }
  return envelopes;
}

const Json& Envelopes::at(Envelope envelope) const {
  if (static_cast<std::size_t>(envelope) >= all.size()) {
    throw Error("'{}' is missing", name_of(all.size()));
  }
  return all[static_cast<std::size_t>(envelope)];
}

void Envelopes::put(Envelope envelope, Json value) {
  const auto index = static_cast<std::size_t>(envelope);
  if (index > all.size()) {
    throw Error("'{}' is missing", name_of(all.size()));
  }
  all.resize(index);
  all.push_back(std::move(value));
}

std::string Envelopes::digest(Envelope envelope) const {
  const Json& own = at(envelope);
  crypto::Sha256 hash;
  for (std::size_t i = 0; i < static_cast<std::size_t>(envelope); ++i) {
    hash.write(signed_text_of(all[i]));
  }
  hash.write(envelope == Envelope::kResults ? text_member(own, "status") + optional_text(own, "sha256")
                                            : signed_text_of(member(own, "data")));
  return hash.digest();
}

Exchange Envelopes::decode() const {
  Exchange exchange;
  exchange.envelopes_ = std::make_shared<const Envelopes>(*this);
  exchange.unit_id_ = to_base64_url(crypto::sha256(base64_member(at(Envelope::kRequest), "signature")));
  exchange.request_ = decode_request(member(at(Envelope::kRequest), "data"));
  if (all.size() > 1) {
    exchange.assignment_ = decode_assignment(member(at(Envelope::kAssignment), "data"));
  }
  if (all.size() > 2) {
    exchange.work_ = decode_work(member(at(Envelope::kWork), "data"));
  }
  if (all.size() > 3) {
    exchange.results_ = decode_results(at(Envelope::kResults));
  }
  return exchange;
}

std::string Exchange::message() const {
  return dump_json(assignment_ ? as_object(*envelopes_) : envelopes_->at(Envelope::kRequest));
}

std::string Exchange::save() const {
  Json saved = as_object(*envelopes_);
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
  return assignment_ ? dump_json(envelopes_->at(Envelope::kAssignment).at("data")) : "null";
}

std::string Exchange::work_json() const {
  return work_ ? dump_json(envelopes_->at(Envelope::kWork).at("data")) : "null";
}

}  // namespace pleat::protocol
