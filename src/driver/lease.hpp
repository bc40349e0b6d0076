// Who holds the memory of the library's own graphs.
//
// A graph holds it through a user object, so that the host program's executables do too. But driver 580 leaks 200 bytes
// when it launches an executable that has one. So the library's executables are made without it, and take a lease.
#pragma once

#include <functional>

#include "driver/graph_memory.hpp"

namespace tilemint::driver {

/// Gives a new graph the memory of its capture. If that fails, the graph is destroyed.
void attach_to_new_graph(CUgraph graph, const std::shared_ptr<GraphMemory>& memory);
void destroy_graph(Device device, CUgraph graph) noexcept;

}  // namespace tilemint::driver

namespace tilemint::detail {

/// An executable's hold on a graph's memory, which lasts until its last launch has ended.
class Lease {
 public:
  /// `copy` gives the graph's work to the executable. The result is null if there is nothing to hold.
  static std::unique_ptr<Lease> take(CUgraph graph, const std::function<void()>& copy);

  explicit Lease(std::shared_ptr<driver::GraphMemory> memory) : memory_(std::move(memory)) {}
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;
  ~Lease();

  /// Executables of one graph share its memory, so each launch follows the last of any of them.
  void launch_serialized(StreamRef stream, const std::function<void()>& launch);

 private:
  std::shared_ptr<driver::GraphMemory> memory_;
};

}  // namespace tilemint::detail
