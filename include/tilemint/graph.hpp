// CUDA graphs: work that is captured once and launched as a whole. See docs/graphs.md.
#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "tilemint/detail.hpp"
#include "tilemint/kernel.hpp"

struct CUgraph_st;
struct CUgraphExec_st;

namespace tilemint {

/// A copy of what one node of a graph does. Members that its kind does not have are zero or empty.
struct Node {
  enum class Kind { other = 0, kernel = 1, copy = 2, fill = 3, allocate = 4, free = 5, conditional = 6 };

  Kind kind = Kind::other;
  std::vector<std::size_t> after;  ///< The positions of the nodes that it depends on.

  std::string name;  ///< A kernel's symbol.
  Dim3 grid{0, 0, 0};
  Dim3 block{0, 0, 0};
  unsigned cluster = 0;
  unsigned shared_bytes = 0;
  std::vector<std::string> parameters;  ///< The bytes of each. A tile kernel has one, whose layout is private.

  void* to = nullptr;  ///< What it copies to, fills, allocates or frees.
  const void* from = nullptr;
  std::size_t bytes = 0;
  unsigned value = 0;  ///< Of a fill.
};

/// A graph that something else owns and keeps alive.
class TILEMINT_API GraphRef {
 public:
  /// Borrows a CUgraph or cudaGraph_t of `device`.
  explicit GraphRef(Device device, CUgraph_st* handle);

  [[nodiscard]] CUgraph_st* handle() const noexcept { return handle_; }
  [[nodiscard]] Device device() const noexcept { return device_; }

  /// Those in the body of a conditional node are not listed.
  [[nodiscard]] std::vector<Node> nodes() const;

 private:
  friend class Graph;

  Device device_;
  CUgraph_st* handle_;
};

/// Owns a graph, and with its Executables the scratch of its calls. Other memory that it uses must outlive them all.
class TILEMINT_API Graph : public GraphRef {
 public:
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

 private:
  friend class Capture;
  explicit Graph(GraphRef adopted) : GraphRef(adopted) {}
};

/// Owns an instantiated graph (a CUgraphExec), which does not need the graph any more. Launches under way outlive it.
class TILEMINT_API Executable {
 public:
  explicit Executable(GraphRef graph);
  Executable(Executable&& other) noexcept;
  Executable& operator=(Executable&& other) noexcept;
  ~Executable();

  /// A launch that you make with it must end before the Executable is updated or destroyed.
  [[nodiscard]] CUgraphExec_st* handle() const noexcept { return handle_; }

  void launch(StreamRef stream) const;

  /// Takes the addresses, sizes and kernels of another graph with the same nodes and edges, for later launches. That
  /// is faster than making a new one. If the graphs differ in more, it throws and nothing changes.
  void update(GraphRef graph);

 private:
  Device device_;
  CUgraphExec_st* handle_ = nullptr;
  std::unique_ptr<detail::Lease> lease_;
};

/// Until finish(), work on the stream is captured and does not run. Another stream forks from it by waiting for it,
/// and must be joined by being waited for. Without finish(), the work is dropped.
class TILEMINT_API Capture {
 public:
  explicit Capture(StreamRef stream);
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture();

  /// Ends the capture, also when it throws.
  [[nodiscard]] Graph finish();

 private:
  std::unique_ptr<detail::CaptureSession> session_;
};

/// The graph of what `queue()` does on the stream.
template <class Queue>
[[nodiscard]] Graph capture(StreamRef stream, Queue&& queue) {
  Capture capturing(stream);
  std::forward<Queue>(queue)();
  return capturing.finish();
}

}  // namespace tilemint
