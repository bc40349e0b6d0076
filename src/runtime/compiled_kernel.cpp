#include "runtime/compiled_kernel.hpp"

#include <cstring>
#include <set>
#include <stdexcept>

#include "base/text.hpp"
#include "compiler/builtin_headers.hpp"
#include "compiler/packing.hpp"

namespace tilemint::runtime {
namespace {

std::string versioned_hash(const Digest& headers) {
  return Hasher().add(key_version).add(std::to_string(cache::entry_version)).add(headers).digest().hex();
}

struct Metadata {
  tile::abi::Description description;
  compiler::ResourceUsage usage;
  Digest program;
  Digest build;
};

/// The members of varying size.
auto packed_fields(auto& k) {
  return std::tie(k.manifest, k.cuda_major, k.is_cuda_tile, k.synchronizes_grid, k.variables, k.log);
}

std::string stamp_of(const std::vector<std::string_view>& names) {
  std::string stamp = versioned_hash(compiler::builtin_digest(names));
  for (const std::string_view name : names) stamp.append(" ").append(name);
  return stamp;
}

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

std::string templates_stamp(const std::vector<std::shared_ptr<compiler::Includes>>& includes) {
  std::set<std::string_view> names;
  for (const auto& one : includes) {
    for (const compiler::SourceFile* file : one->files()) {
      if (file->origin == compiler::SourceFile::Origin::builtin) names.insert(file->name);
    }
  }
  return stamp_of({names.begin(), names.end()});
}

bool is_stale(const cache::Entry& entry) {
  std::string_view rest = entry.description;
  take_line(rest);
  const std::string_view stamp = take_line(rest);
  const std::vector<std::string_view> words = words_of(stamp);
  return words.empty() || stamp != stamp_of({words.begin() + 1, words.end()});
}

cache::Entry to_entry(const CompiledKernel& kernel) {
  const Metadata metadata{kernel.description, kernel.usage, kernel.program, kernel.build};
  std::string description = kernel.problem + "\n" + kernel.templates + "\n" + kernel.symbol + "\n";
  description.append(reinterpret_cast<const char*>(&metadata), sizeof metadata);
  const auto pack = [](const auto&... fields) { return compiler::packed(fields...); };
  for (const std::string& field : std::apply(pack, packed_fields(kernel))) description.append(field) += '\0';
  return {kernel.key, std::move(description), kernel.cubin};
}

std::optional<CompiledKernel> from_entry(std::optional<cache::Entry> entry) {
  if (!entry || is_stale(*entry)) return std::nullopt;
  std::string_view rest = entry->description;
  CompiledKernel kernel;
  kernel.key = entry->key;
  kernel.problem = take_line(rest);
  kernel.templates = take_line(rest);
  kernel.symbol = take_line(rest);
  Metadata metadata{};
  if (rest.size() < sizeof metadata) return std::nullopt;
  std::memcpy(static_cast<void*>(&metadata), rest.data(), sizeof metadata);
  std::tie(kernel.description, kernel.usage, kernel.program, kernel.build) =
      std::tie(metadata.description, metadata.usage, metadata.program, metadata.build);
  const std::vector<std::string_view> fields = split(rest.substr(sizeof metadata), {"\0", 1});
  compiler::Unpacker unpacker{{fields.begin(), fields.end()}};
  try {
    std::apply([&]<class... Field>(Field&... field) { ((field = unpacker.take<Field>()), ...); },
               packed_fields(kernel));
  } catch (const std::logic_error&) {
    return std::nullopt;
  }
  kernel.cubin = std::move(entry->payload);
  return kernel;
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
