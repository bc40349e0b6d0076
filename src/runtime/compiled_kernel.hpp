// A compiled kernel, and its form in a cache.
#pragma once

#include "cache/entry.hpp"
#include "compiler/cubin.hpp"
#include "compiler/includes.hpp"
#include "tile/core/description.cuh"

namespace tilemint::runtime {

/// Stands in the key for what no source text shows: the fixed compiler options, and how an entry is laid out.
inline constexpr std::string_view key_version = "cubin 4";

/// What a compile has learnt from the preprocessor, and the key depends on.
struct Manifest {
  std::vector<std::vector<compiler::Lookup>> lookups;  ///< The kernel's own, then those of each linked source.
  compiler::Outline outline;                           ///< Empty if the source is literal.

  static auto fields(auto& m) { return std::tie(m.lookups, m.outline); }
};

struct CompiledKernel {
  cache::Key key;
  tile::abi::Description description{};
  compiler::ResourceUsage usage;
  std::string symbol;
  std::string problem;    ///< The line of the call that first needed it, if any.
  std::string templates;  ///< Its templates_stamp.
  Manifest manifest;
  int cuda_major = 0;  ///< Of its compiler.
  bool is_cuda_tile = false;
  bool synchronizes_grid = false;
  std::vector<compiler::CubinVariable> variables;  ///< Those that the source declares, and that are not const.
  Digest program;                                  ///< See KernelRequest.
  Digest build;
  std::string log;
  std::string cubin;
};

/// A hash of all this library's templates, which identifies them in tuning records and bundles.
const std::string& templates_hash();

/// A hash of the built-in headers that were read, and then their names, so that any later library can hash its own and
/// compare.
std::string templates_stamp(const std::vector<std::shared_ptr<compiler::Includes>>& includes);
/// Whether it is anything but a kernel whose built-in headers are the same in this library. If so, it matches no key.
bool is_stale(const cache::Entry& entry);

cache::Entry to_entry(const CompiledKernel& kernel);
/// Null if it is stale.
std::optional<CompiledKernel> from_entry(std::optional<cache::Entry> entry);

/// An entry that holds problem lines instead of a kernel, so that a bundle made from the cache can be rebuilt.
cache::Entry list_entry(std::string lines);
bool is_list(std::string_view entry_name);
/// The lines of a list, or the line of a kernel of any version.
std::string_view problems_in(const cache::Entry& entry);

}  // namespace tilemint::runtime
