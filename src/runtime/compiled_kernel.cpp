#include "runtime/compiled_kernel.hpp"

#include <cstring>

#include "base/text.hpp"

namespace tilemint::runtime {
namespace {

// Stands in the key for what no source text shows: the fixed compiler options, and how an entry is laid out below.
constexpr std::string_view key_version = "cubin 3";

std::string versioned_hash(const Digest& headers) {
  return Hasher().add(key_version).add(std::to_string(cache::entry_version)).add(headers).digest().hex();
}

struct Metadata {
  tile::abi::Description description;
  compiler::ResourceUsage usage;
};

std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  return line;
}

Digest list_marker() {
  Digest ones;
  ones.bytes.fill(0xFF);
  return ones;
}

}  // namespace

const std::string& templates_hash() {
  static const std::string& hash = *new std::string(versioned_hash(compiler::embedded_digest()));
  return hash;
}

std::string templates_stamp(const compiler::BuiltinHeaders& headers) {
  std::string stamp = versioned_hash(headers.digest());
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

cache::Entry to_entry(const CompiledKernel& kernel) {
  const Metadata metadata{kernel.description, kernel.usage};
  std::string description = kernel.problem + "\n" + kernel.templates + "\n" + kernel.symbol + "\n";
  description.append(reinterpret_cast<const char*>(&metadata), sizeof metadata).append(kernel.log);
  return {kernel.key, std::move(description), kernel.cubin};
}

std::optional<CompiledKernel> from_entry(std::optional<cache::Entry> entry) {
  if (!entry || is_stale(*entry)) return std::nullopt;
  std::string_view rest = entry->description;
  const std::string_view problem = take_line(rest);
  const std::string_view templates = take_line(rest);
  const std::string_view symbol = take_line(rest);
  Metadata metadata{};
  if (rest.size() < sizeof metadata) return std::nullopt;
  std::memcpy(static_cast<void*>(&metadata), rest.data(), sizeof metadata);
  return CompiledKernel{.key = entry->key,
                        .description = metadata.description,
                        .usage = metadata.usage,
                        .symbol = std::string(symbol),
                        .problem = std::string(problem),
                        .templates = std::string(templates),
                        .log = std::string(rest.substr(sizeof metadata)),
                        .cubin = std::move(entry->payload)};
}

cache::Entry list_entry(std::string lines) {
  const cache::Key key{Digest::of(lines), list_marker()};
  return {key, "", std::move(lines)};
}

bool is_list(std::string_view entry_name) { return entry_name.ends_with(list_marker().hex()); }

std::string_view problems_in(const cache::Entry& entry) {
  std::string_view description = entry.description;
  return entry.key.compiler == list_marker() ? entry.payload : take_line(description);
}

}  // namespace tilemint::runtime
