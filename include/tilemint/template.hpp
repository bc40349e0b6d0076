#pragma once

#include <concepts>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "tilemint/detail.hpp"
#include "tilemint/kernel.hpp"

namespace tilemint {

/// The value of one template parameter: a type, an integer, a boolean, or any C++ text such as "column_major".
struct TILEMINT_API TemplateArgument {
  TemplateArgument(std::string name, DType type);
  TemplateArgument(std::string name, std::string text) : name(std::move(name)), text(std::move(text)) {}

  template <std::integral Integer>
  TemplateArgument(std::string name, Integer value) : name(std::move(name)), text(std::to_string(value)) {
    if constexpr (std::same_as<Integer, bool>) text = value ? "true" : "false";
  }

  std::string name;
  std::string text;
};

/// Device code that a kernel calls but does not define.
struct LinkInput {
  enum class Kind {
    source = 0,  ///< CUDA C++, which is inlined by link-time optimisation.
    lto_ir = 1,  ///< From `nvcc -dlto` or NVRTC, bare or in a fatbin; inlined too.
    ptx = 2,     ///< Stays a call.
  };

  Kind kind = Kind::source;
  std::string code{};
  std::string name = "linked";  ///< For messages.
};

/// By the file's extension: .ptx is PTX; .ltoir, .fatbin and .o are LTO-IR; any other is source.
TILEMINT_API LinkInput read_link_input(const std::filesystem::path& path);

/// Writes the whole cubin, or leaves the file as it was. It overwrites nothing but a cubin.
TILEMINT_API void write_cubin(const std::filesystem::path& path, const Binary& binary);

struct KernelOptions {
  std::vector<LinkInput> link{};
  std::vector<std::string> compiler_options{};  ///< For NVRTC, such as "-DFAST=1" or "--use_fast_math".
  std::string controls{};  ///< The bytes of a control file for ptxas, from NVIDIA's CompileIQ. It needs NVRTC 13.3.
  bool debug = false;      ///< Each launch waits for the kernel, and a deadlock is an Error.
};

struct TemplateOptions {
  std::vector<std::filesystem::path> include_folders{};
  std::string name = "source.cuh";  ///< What messages call source that was given as a string.
};

/// Source code with one or more kernels, in the tile language, plain CUDA C++ or CUDA Tile C++. It reads its headers
/// when it is made, so later edits to them need a new Template. Copies are cheap.
class TILEMINT_API Template {
 public:
  static Template from_file(const std::filesystem::path& path, const TemplateOptions& options = {});
  static Template from_source(std::string_view source, const TemplateOptions& options = {});

  /// Chooses a kernel and its template arguments: by name, or in the name itself, as in "scale<bf16, 128>". Those left
  /// out take their defaults. Nothing is compiled until the Kernel is compiled, prepared or launched.
  [[nodiscard]] Kernel instantiate(std::string_view name, const std::vector<TemplateArgument>& arguments = {},
                                   const KernelOptions& options = {}) const;

 private:
  friend struct detail::Access;
  explicit Template(std::shared_ptr<const detail::TemplateState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::TemplateState> state_;
};

}  // namespace tilemint
