// Loads and saves the tuner's records, across memory, the cache and its read-only layers.
#pragma once

#include "runtime/tuner/flags.hpp"

namespace tilemint::runtime {

/// A stored candidate.
struct Choice {
  std::string configuration;
  Flags flags;
};

/// A candidate's name in a record.
std::string name_of(std::string_view configuration, const Flags& flags);

/// A record with no runs, for the present lowering.
cache::Record empty_record(std::string problem, const Target& target);
/// A run with no timings, for the present compiler of `own`, or else of the built-in kernels. `source` identifies the
/// template.
cache::Run empty_run(Device device, std::string source, const Kernel* own = nullptr);

/// False if no record is known at all, which costs next to nothing to ask.
bool has_records();

/// `empty`, with all that is stored for it. Unless `afresh`, it overlooks files that were made by other processes since
/// the settings were last read.
cache::Record load_record(cache::Record empty, bool afresh = false);

/// A fault is a warning, and the record then stays in memory.
void save_record(const cache::Record& record);
/// Tries again to write what save_record() could not. A failure is a std::system_error.
void save_unsaved_records();

/// The run on the same GPU whose template and compiler are nearest to those of `wanted`; or null.
const cache::Run* nearest_run(const cache::Record& record, const cache::Run& wanted);

/// Null if the run kept the default, or names options that are unknown.
std::optional<Choice> choice_of(const cache::Record& record, const cache::Run& run);

}  // namespace tilemint::runtime
