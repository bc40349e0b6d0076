#include "runtime/built.hpp"

#include <cstring>

#include "base/text.hpp"

namespace tilemint::runtime {
namespace {

// Stands in the key for what no source text shows: the fixed compiler options, and how an entry is laid out below.
constexpr std::string_view recipe = "cubin 3";

std::string hash_with_recipe(const Digest& headers) {
  return Hasher().add(recipe).add(std::to_string(cache::entry_version)).add(headers).digest().hex();
}

struct Facts {
  tile::abi::Description description;
  compiler::Usage usage;
};

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

Digest mark_of_list() {
  Digest ones;
  ones.bytes.fill(0xFF);
  return ones;
}

}  // namespace

const std::string& templates_hash() {
  static const std::string& hash = *new std::string(hash_with_recipe(compiler::embedded_digest()));
  return hash;
}

std::string templates_stamp(const compiler::BuiltinHeaders& headers) {
  std::string stamp = hash_with_recipe(headers.digest());
  for (const std::string_view name : headers.roots()) stamp.append(" ").append(name);
  return stamp;
}

bool is_stale(const cache::Entry& entry) {
  std::string_view rest = entry.description;
  take_line(rest);
  const std::string_view stamp = take_line(rest);
  compiler::BuiltinHeaders headers;
  for (const std::string_view word : words_of(stamp)) headers.add(word);
  return stamp != templates_stamp(headers);
}

cache::Entry to_entry(const Built& built) {
  const Facts facts{built.description, built.usage};
  std::string description = built.problem + "\n" + built.templates + "\n" + built.symbol + "\n";
  description.append(reinterpret_cast<const char*>(&facts), sizeof facts).append(built.log);
  return {built.key, std::move(description), built.cubin};
}

std::optional<Built> from_entry(std::optional<cache::Entry> entry) {
  if (!entry || is_stale(*entry)) return std::nullopt;
  std::string_view rest = entry->description;
  const std::string_view problem = take_line(rest);
  const std::string_view templates = take_line(rest);
  const std::string_view symbol = take_line(rest);
  Facts facts{};
  if (rest.size() < sizeof facts) return std::nullopt;
  std::memcpy(static_cast<void*>(&facts), rest.data(), sizeof facts);
  return Built{.key = entry->key,
               .description = facts.description,
               .usage = facts.usage,
               .symbol = std::string(symbol),
               .problem = std::string(problem),
               .templates = std::string(templates),
               .log = std::string(rest.substr(sizeof facts)),
               .cubin = std::move(entry->payload)};
}

cache::Entry list_entry(std::string lines) {
  const cache::Key key{Digest::of(lines), mark_of_list()};
  return {key, "", std::move(lines)};
}

bool is_list(std::string_view entry_name) { return entry_name.ends_with(mark_of_list().hex()); }

std::string_view problems_in(const cache::Entry& entry) {
  std::string_view description = entry.description;
  return entry.key.compiler == mark_of_list() ? entry.payload : take_line(description);
}

}  // namespace tilemint::runtime
