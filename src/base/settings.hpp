#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "tilemint/log.hpp"

namespace tilemint {

enum class Jit { wait, background, off };
enum class Tune { off, cached, on };

/// `mma_sync` keeps TMA, and multiplies as the portable lowering does. `cuda_tile` is native, except that a problem
/// with plans in that dialect takes one.
enum class Lowering { native, portable, mma_sync, cuda_tile };

/// Whether `emulate` applies only where it is faster, or to every product.
enum class Emulation { performant, eager };

struct Settings {
  std::filesystem::path cache_dir;  ///< Empty for memory only.
  std::vector<std::filesystem::path> cache_path;
  std::uint64_t cache_size = 0;
  double cache_wait = 0;    ///< In seconds, as are the other times.
  double compile_time = 0;  ///< Infinite for none.
  std::uint64_t compile_memory = 0;
  Jit jit = Jit::wait;
  int threads = 0;               ///< 0 for all the allowed cores.
  std::filesystem::path record;  ///< Empty for none.
  Tune tune = Tune::cached;
  double tune_time = 0;
  std::vector<std::filesystem::path> tune_controls;
  std::filesystem::path dump_dir;  ///< Empty for none.
  std::vector<std::filesystem::path> toolkit;
  bool toolkit_only = false;
  double tileiras_time = 0;
  Lowering lowering = Lowering::native;
  Emulation emulation = Emulation::performant;
  bool debug = false;
  bool line_info = false;
  LogLevel log = LogLevel::warn;
};

/// The settings in force. The result never changes or goes away, and has a new address after any change, so that the
/// address can key a memo. Takes no lock. Throws while a variable has a bad value.
const Settings& settings();

/// Gives the same settings a new address, so that whatever was remembered under the old one is worked out afresh.
void renew_settings();

}  // namespace tilemint
