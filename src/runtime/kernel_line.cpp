#include "runtime/kernel_line.hpp"

#include <algorithm>
#include <array>

#include "base/access.hpp"
#include "base/escape.hpp"
#include "base/settings.hpp"
#include "base/text.hpp"
#include "base/values.hpp"
#include "runtime/recorder.hpp"

namespace tilemint::runtime {
namespace {

using compiler::SourceFile;
using compiler::SourceTree;
using LineFields = std::map<std::string, std::string, std::less<>>;

constexpr std::array<std::string_view, 3> link_kinds{"source", "lto_ir", "ptx"};
constexpr std::array<std::string_view, 11> kernel_fields{"name",    "arguments", "options", "debug", "repack",  "file",
                                                         "include", "source",    "headers", "link",  "controls"};

/// Beyond this, a line names the folders instead of holding the headers.
constexpr std::size_t max_held_header_bytes = std::size_t{1} << 20;

std::string list_word(std::vector<std::string> items) {
  for (std::string& item : items) item = escape(item);
  return join(items, ";");
}

std::vector<std::string> read_list_word(std::string_view word) {
  std::vector<std::string> items;
  for (const std::string_view item : word.empty() ? std::vector<std::string_view>() : split(word, ";"))
    items.push_back(unescape(item));
  return items;
}

std::string line_of(const LineFields& fields) {
  std::string line(kernel_operation);
  for (const std::string_view name : kernel_fields) {
    const auto field = fields.find(name);
    if (field != fields.end() && !field->second.empty()) line += fmt::format(" {}={}", name, field->second);
  }
  return line;
}

using Files = std::set<const SourceFile*>;

/// Those that it was compiled with, and those that another target may need. The tree has others too, for which the
/// manifests of other kernels have asked.
Files files_of(const detail::KernelState& kernel, const CompiledKernel& code, const Target& target) {
  Files files = kernel.source->sources.read_ahead;
  for (const compiler::Sources& linked : kernel.linked_sources)
    files.insert(linked.read_ahead.begin(), linked.read_ahead.end());
  const Inputs inputs = KernelRequest(kernel, target, {}).repeat(code.manifest).value_or(Inputs{});
  for (const auto& includes : inputs.includes) {
    for (const SourceFile* file : includes->files()) files.insert(file);
  }
  return files;
}

/// Each item is "includer:file:name", and then a newline and the text if the file is new. The source is file 0, and a
/// search of the folders has no includer. Null if the headers are too large, or the source includes itself by its path.
std::optional<std::vector<std::string>> held_headers(const compiler::Sources& sources, const Files& wanted) {
  std::vector<SourceTree::Edge> edges = sources.tree->edges();
  std::erase_if(edges, [&](const SourceTree::Edge& edge) { return !wanted.contains(edge.file); });
  if (std::ranges::count(edges, sources.main.get(), &SourceTree::Edge::file) > 0) return std::nullopt;
  std::ranges::stable_sort(edges, {}, &SourceTree::Edge::name);
  std::vector<const SourceFile*> files{sources.main.get()};
  std::vector<std::string> items;
  std::size_t bytes = 0;
  const auto add_includes_of = [&](const SourceFile* includer, const std::string& number) {
    for (const SourceTree::Edge& edge : edges) {
      if (edge.includer != includer) continue;
      const auto known = std::ranges::find(files, edge.file);
      items.push_back(fmt::format("{}:{}:{}", number, known - files.begin(), edge.name));
      if (known != files.end()) continue;
      files.push_back(edge.file);
      items.back().append("\n").append(edge.file->text);
      bytes += edge.file->text.size();
    }
  };
  add_includes_of(nullptr, "");
  for (std::size_t i = 0; i < files.size() && bytes <= max_held_header_bytes; ++i)
    add_includes_of(files[i], std::to_string(i));
  return bytes <= max_held_header_bytes ? std::optional(items) : std::nullopt;
}

void add_held_header(SourceTree& tree, std::vector<const SourceFile*>& files, std::string_view item) {
  const std::string_view head = item.substr(0, item.find('\n'));
  const std::vector<std::string_view> parts = split(head, ":");
  const bool is_new = head.size() < item.size();
  const std::int64_t includer = parts[0].empty() ? 0 : parse_integer(parts[0]).value_or(-1);
  const std::int64_t number = parts.size() < 3 ? -1 : parse_integer(parts[1]).value_or(-1);
  if (includer < 0 || includer >= std::ssize(files) || number < 0 ||
      (is_new ? number != std::ssize(files) : number >= std::ssize(files)))
    refuse("the field headers is damaged at '{:.60}'", head);
  const std::string name(head.substr(parts[0].size() + parts[1].size() + 2));
  if (is_new) files.push_back(&tree.add(clean_text(item.substr(head.size() + 1), name), name));
  tree.add({parts[0].empty() ? nullptr : files[static_cast<std::size_t>(includer)], name,
            files[static_cast<std::size_t>(number)]});
}

void add_source(LineFields& fields, const compiler::Sources& sources, const Files& wanted) {
  const auto headers = held_headers(sources, wanted);
  if (headers || sources.main->path.empty()) {
    fields["source"] = escape(sources.main->text);
  } else {
    fields["file"] = escape(sources.main->path.native());
  }
  const std::vector<fs::path> folders = sources.tree->folders();
  fields[headers ? "headers" : "include"] =
      list_word(headers.value_or(std::vector<std::string>(folders.begin(), folders.end())));
}

Template read_source(LineFields& fields) {
  if (fields["file"].empty() == fields["source"].empty()) refuse("a kernel has either the field file or source");
  const std::vector<std::string> folders = read_list_word(fields["include"]);
  auto tree =
      std::make_shared<SourceTree>(SourceFile::Origin::user, std::vector<fs::path>(folders.begin(), folders.end()));
  const std::string path = unescape(fields["file"]);
  const std::string name = path.empty() ? TemplateOptions().name : path;
  std::vector files{
      &tree->add(path.empty() ? clean_text(unescape(fields["source"]), name) : read_text(path), name, path)};
  for (const std::string& item : read_list_word(fields["headers"])) add_held_header(*tree, files, item);
  return from_state<Template>(
      std::make_shared<const detail::TemplateState>(detail::TemplateState{{std::move(tree), *files[0]}}));
}

const Kernel& read_repack(std::string_view item) {
  const std::vector<std::string_view> parts = split(item, ":");
  const std::int64_t rank = parts.size() < 2 ? 0 : parse_integer(parts[1]).value_or(0);
  if (rank < 2 || rank > tile::abi::max_rank || parts.size() > 3 || (parts.size() == 3 && parts[2] != "transposed"))
    refuse("a repack is '{:.60}', but must be a type and a rank from 2 to 5, as in bf16:2 or bf16:2:transposed", item);
  return copy_kernel(parse_dtype(parts[0]), static_cast<int>(rank), parts.size() == 3);
}

}  // namespace

std::string link_word(const std::vector<LinkInput>& inputs) {
  std::vector<std::string> words;
  words.reserve(inputs.size());
  for (const LinkInput& input : inputs)
    words.push_back(fmt::format("{}:{}", link_kinds.at(static_cast<std::size_t>(input.kind)), escape(input.code)));
  return join(words, ";");
}

std::vector<LinkInput> read_link_word(std::string_view word) {
  std::vector<LinkInput> inputs;
  for (const std::string_view item : word.empty() ? std::vector<std::string_view>() : split(word, ";")) {
    const std::size_t colon = item.find(':');
    const auto* const kind = std::ranges::find(link_kinds, lower_case(item.substr(0, colon)));
    if (kind == link_kinds.end() || colon == std::string_view::npos)
      refuse("a link input starts with source:, lto_ir: or ptx:");
    inputs.push_back({static_cast<LinkInput::Kind>(kind - link_kinds.begin()), unescape(item.substr(colon + 1))});
  }
  return inputs;
}

void record_launch(const Kernel& kernel, Device device, const std::vector<Repack>& repacks) {
  const Settings& now = settings();
  const detail::KernelState& state = state_of(kernel);
  if (now.record.empty() || state.source->is_builtin) return;
  std::set<std::string> copies;
  for (const auto& [dtype, rank, crosswise] : repacks)
    copies.insert(fmt::format("{}:{}{}", name_of(dtype), rank, crosswise ? ":transposed" : ""));
  LineFields fields{{"repack", list_word({copies.begin(), copies.end()})}};
  if (const std::lock_guard lock(state.recording); !state.recorded.emplace(&now, fields["repack"]).second) return;

  std::vector<std::string> arguments;
  for (const auto& [name, text] : state.name.arguments) arguments.push_back(fmt::format("{}:{}", name, text));
  fields["name"] = escape(state.name.name);
  fields["arguments"] = list_word(arguments);
  fields["options"] = list_word(state.options.compiler_options);
  fields["debug"] = state.options.debug ? "1" : "";
  fields["link"] = link_word(state.options.link);
  fields["controls"] = escape(state.options.controls);
  add_source(fields, state.source->sources, files_of(state, load(kernel, device).code, device.target()));
  record_line(now.record, line_of(fields));
}

KernelLine read_kernel_line(const LineFields& given) {
  for (const auto& [name, value] : given) {
    if (std::ranges::count(kernel_fields, name) == 0)
      refuse("'{}' is not a field; the fields are {}", name, join({kernel_fields.begin(), kernel_fields.end()}, ", "));
  }
  LineFields fields = given;
  if (fields["name"].empty()) refuse("the field name is missing");
  std::vector<TemplateArgument> arguments;
  for (const std::string& item : read_list_word(fields["arguments"])) {
    const std::size_t colon = item.find(':');
    if (colon == std::string::npos) refuse("an argument is '{:.60}', but must be name:value", item);
    arguments.emplace_back(item.substr(0, colon), item.substr(colon + 1));
  }
  const std::optional<bool> debug = fields["debug"].empty() ? false : parse_switch(fields["debug"]);
  if (!debug) refuse("debug is '{}', but it must be 0 or 1", fields["debug"]);
  const KernelOptions options{read_link_word(fields["link"]), read_list_word(fields["options"]),
                              unescape(fields["controls"]), *debug};
  KernelLine line{line_of(given), {read_source(fields).instantiate(unescape(fields["name"]), arguments, options)}};
  for (const std::string& item : read_list_word(fields["repack"])) line.kernels.push_back(read_repack(item));
  return line;
}

}  // namespace tilemint::runtime
