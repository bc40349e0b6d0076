#include <set>

#include "compiler/cubin.hpp"
#include "compiler/declarations.hpp"
#include "compiler/nvrtc.hpp"
#include "compiler/ptx.hpp"
#include "support/catch.hpp"
#include "support/sandbox.hpp"
#include "tilemint/tilemint.hpp"

namespace {

using namespace tilemint;
using Kind = compiler::TemplateParameter::Kind;

Binary compile(const Kernel& kernel) { return kernel.compile(Target::named("sm_90a")); }

/// `check` is a condition on the parameters, so a compile succeeds only if they arrived as meant.
Template with_parameters(const std::string& check = "true") {
  return Template::from_source(
      "template <class T, int rows = 8, int cols = 2 * rows, bool fast = false>\n"
      "__global__ void fill(T* x) { static_assert(" +
      check + "); *x = rows; }");
}

Kernel calling_twice(const std::vector<LinkInput>& link) {
  return Template::from_source(R"(
    extern "C" __device__ float twice(float);
    __global__ void call(float* x) { *x = twice(*x); })")
      .instantiate("call", {}, {.link = link});
}

constexpr const char* twice_source = "extern \"C\" __device__ float twice(float x) { return 2 * x; }\n";

constexpr const char* twice_ptx = R"(
.version 8.0
.target sm_80
.address_size 64
.visible .func (.param .b32 result) twice(.param .b32 x) {
  .reg .f32 value;
  ld.param.f32 value, [x];
  add.f32 value, value, value;
  st.param.f32 [result], value;
  ret;
})";

std::string twice_lto_ir() {
  const compiler::Sources none(
      std::make_shared<compiler::SourceTree>(compiler::SourceFile::Origin::user, std::vector<fs::path>()), "", "");
  compiler::Job job;
  job.text = twice_source;
  job.includes = std::make_shared<compiler::Includes>(none, compiler::toolkit());
  job.target = Target::named("sm_90a");
  job.for_linking = true;
  return compiler::compile(job).code;
}

Binary compile_struct(const std::string& members) {
  const std::string source = "#include \"tile/tile.cuh\"\nusing namespace tile;\nstruct mine {\n" + members + "};";
  return compile(Template::from_source(source, {.name = "mine.cuh"}).instantiate("mine"));
}

}  // namespace

TEST_CASE("declarations are found with their scopes, parameters and defaults", "[compiler]") {
  const auto tokens = compiler::tokenize(R"(
    // template <int hidden> __global__ void in_a_comment() {}
    #define OPEN {
    namespace outer::inner {
    template <typename T, int n = (3 > 2), class Pair = pair<T, box<int>>, class... Rest>
    struct tiled : base<T> { static void run(auto block) { const char* brace = "}"; } };
    }
    extern "C" __global__ void __launch_bounds__(128) plain(float* x) {}
    int helper(int x) noexcept(true) { return x; })");
  const auto found = compiler::read_namespace_scope(tokens).declarations;
  REQUIRE(found.size() == 3);
  CHECK(found[0].full_name() == "outer::inner::tiled");
  CHECK(found[0].looks_like_kernel);
  CHECK_FALSE(found[0].is_function);
  const auto& parameters = found[0].parameters;
  REQUIRE(parameters.size() == 4);
  CHECK(parameters[0].kind == Kind::type);
  CHECK(parameters[1].name == "n");
  CHECK(parameters[1].type == "int");
  CHECK(parameters[1].default_value == "(3 > 2)");
  CHECK(parameters[2].default_value == "pair<T, box<int>>");
  CHECK(parameters[3].is_pack);
  CHECK(found[1].full_name() == "plain");
  CHECK(found[1].looks_like_kernel);
  CHECK(found[2].name == "helper");
  CHECK_FALSE(found[2].looks_like_kernel);
}

TEST_CASE("arguments go by name or position, and a default can use an earlier one", "[compiler]") {
  const Template source = with_parameters("sizeof(T) == 8 && rows == 5 && cols == 10 && fast");
  const Binary named = compile(source.instantiate("fill", {{"fast", true}, {"T", DType::f64}, {"rows", 5}}));
  CHECK_CONTAINS(named.kernel, "fill<T=", "rows=5, fast=true>");
  CHECK(compile(source.instantiate("fill<f64, 5, fast=true>")).key == named.key);
  CHECK_FAILS(compile(source.instantiate("fill<f64, 5>")), "static assertion failed");
}

TEST_CASE("a bad kernel name or template argument is refused before any compile", "[compiler]") {
  const Template source = with_parameters();
  CHECK_FAILS(source.instantiate("empty"), "no kernel named 'empty'", "it has fill");
  CHECK_FAILS(source.instantiate("fill<f32"), "not a kernel's name");
  CHECK_FAILS(source.instantiate("fill"), "T is missing");
  CHECK_FAILS(source.instantiate("fill<f32, depth=1>"), "'depth'", "T, rows, cols, fast");
  CHECK_FAILS(source.instantiate("fill<f32, 1, 2, true, 9>"), "no template parameter for 9");
  CHECK_FAILS(source.instantiate("fill<f32, 4>", {{"rows", 4}}), "rows is given twice");
  CHECK_FAILS(source.instantiate("fill<4>"), "T is a type");
  CHECK_FAILS(source.instantiate("fill<f32, f32>"), "rows is a value");
  CHECK_FAILS(source.instantiate("fill<f32>", {}, {.compiler_options = {"-arch=sm_80"}}), "-arch=sm_80", "not allowed");
}

TEST_CASE("a name that two namespaces have needs its namespace", "[compiler]") {
  const Template source =
      Template::from_source("namespace a { __global__ void k() {} } namespace b { __global__ void k() {} }");
  CHECK_FAILS(source.instantiate("k"), "a::k or b::k");
  CHECK(source.instantiate("b::k").name() == "k");
}

TEST_CASE("a compile error gives the user's file and line, and nothing is cached", "[compiler]") {
  const test::Folder folder, entries;
  const test::Setting cache_dir("cache_dir", entries.path().string());
  const auto header = folder.write("include/step.cuh", "\n\ninline int step() { return unknown_in_header; }");
  const auto file = folder.write("broken.cu", "#include <step.cuh>\n__global__ void broken() { unknown_in_file(); }");
  const Kernel kernel = Template::from_file(file, {.include_folders = {header.parent_path()}}).instantiate("broken");
  for (int attempt = 0; attempt < 2; ++attempt) {
    CHECK_FAILS(compile(kernel), file.string() + "(2)", "unknown_in_file", header.string() + "(3)");
  }
  CHECK(entries.files() == std::vector{entries.path() / "tilemint.lock"});
}

TEST_CASE("a missing source file or include folder is named", "[compiler]") {
  const test::Folder folder;
  CHECK_FAILS(Template::from_file(folder.path() / "absent.cuh"), "absent.cuh", "No such file");
  CHECK_FAILS(Template::from_file(folder.path()), folder.path().string());
  CHECK_FAILS(Template::from_source("", {.include_folders = {folder.path() / "absent"}}), "absent does not exist");
}

TEST_CASE("source files compile to the same kernel however they were saved", "[compiler]") {
  const test::Folder folder;
  const std::vector<std::pair<std::string, std::string>> files{
      {"mes mod\xC3\xA8les/caf\xC3\xA9 \"1\".cu", "// \xC3\xA9\n__global__ void saved() {}\n"},
      {"bom.cu", "\xEF\xBB\xBF// \xC3\xA9\n__global__ void saved() {}\n"},
      {"crlf.cu", "// \xC3\xA9\r\n__global__ void saved() {}\r\n"},
      {"unended.cu", "// \xC3\xA9\n__global__ void saved() {}"}};
  std::set<std::string> keys;
  for (const auto& [name, bytes] : files) {
    keys.insert(compile(Template::from_file(folder.write(name, bytes)).instantiate("saved")).key);
  }
  CHECK(keys.size() == 1);
}

TEST_CASE("plain CUDA can include the toolkit's headers, or is told which one is missing", "[compiler]") {
  const Kernel kernel =
      Template::from_source("#include <cuda_fp16.h>\n__global__ void halve(__half* x) { *x = __hmul(*x, *x); }")
          .instantiate("halve");
  if (compiler::toolkit().headers->find(nullptr, "cuda_fp16.h") == nullptr) {
    CHECK_FAILS(compile(kernel), "cuda_fp16.h");
  } else {
    CHECK(compile(kernel).registers > 0);
  }
}

TEST_CASE("a target that NVRTC does not know, or that is too old, is explained", "[compiler]") {
  const Kernel kernel = with_parameters().instantiate("fill<f32>");
  CHECK_FAILS(kernel.compile({990, 100, 65536}), "NVRTC " + nvrtc_info().version, "sm_990");
  CHECK_FAILS(kernel.compile({75, 40, 65536}), "sm_75 is too old");
  CHECK_FAILS(Target::named("hopper"), "'hopper'", "sm_90a");
}

TEST_CASE("from sm_100 on, a target is an architecture or a family", "[compiler]") {
  for (const char* name : {"sm_80", "sm_90a", "sm_100a", "sm_100f", "sm_121a", "sm_121f"})
    CHECK(Target::named(name).name() == name);
  CHECK(Target::named("sm_100") == Target::named("sm_100a"));
  CHECK(Target::named("SM_120F:84").sm_count == 84);
  for (const char* name : {"sm_90f", "sm_89a", "sm_100af"}) CHECK_FAILS(Target::named(name), name, "is not a target");
}

TEST_CASE("a negation that ptxas would lose in a fused maximum is respelled, and no other", "[compiler]") {
  const std::string negation = "\tneg.s32 \t%r4, %r3;\n";
  const std::string first = "\tmax.s32 \t%r5, %r2, %r4;\n";
  const std::string second = "\tmax.s32 \t%r7, %r5, %r6;\n";
  CHECK(compiler::with_safe_negations(negation + first + second) ==
        "\tnot.b32 %r4, %r3; add.s32 %r4, %r4, 1;\n" + first + second);
  CHECK_FALSE(compiler::with_safe_negations(negation + first + "\tmin.s32 \t%r7, %r5, %r6;\n").has_value());
  CHECK_FALSE(compiler::with_safe_negations(negation + ".visible .entry other()\n" + first + second).has_value());

  const Kernel kernel =
      Template::from_source("__global__ void top(int* x) { x[0] = max(max(x[0], -x[1]), x[2]); }").instantiate("top");
  const Binary binary = kernel.compile(Target::named("sm_90a"));
  CHECK_CONTAINS(binary.log, "reassembled");
  CHECK(binary.registers > 0);
  CHECK_FALSE(test::contains(kernel.compile(Target::named("sm_80")).log, {"reassembled"}));
  const std::string top = "extern \"C\" float twice(float x) { return max(max(int(x * x), -int(x)), int(x / 3)); }";
  CHECK_CONTAINS(calling_twice({{LinkInput::Kind::source, top}}).compile(Target::named("sm_90a")).log, "reassembled");
}

TEST_CASE("without NVRTC a compile names the places searched", "[compiler]") {
  const test::Folder folder;
  const test::Setting toolkit("toolkit", folder.path().string() + ":only");
  CHECK_FAILS(compile(with_parameters().instantiate("fill<i32>")), "NVRTC", "not found", folder.path().string());
}

TEST_CASE("a function links as source, LTO-IR or PTX, under a key that covers it", "[compiler]") {
  const std::vector<LinkInput> inputs{{LinkInput::Kind::source, twice_source},
                                      {LinkInput::Kind::source, "extern \"C\" float twice(float x) { return x + x; }"},
                                      {LinkInput::Kind::lto_ir, twice_lto_ir()},
                                      {LinkInput::Kind::ptx, twice_ptx}};
  for (const LinkInput& input : inputs) {
    const Binary binary = compile(calling_twice({input}));
    CHECK_FALSE(binary.from_cache);
    CHECK(binary.cubin.starts_with("\177ELF"));
    CHECK(test::contains(binary.cubin, {".text.twice"}) == (input.kind == LinkInput::Kind::ptx));
    CHECK(compile(calling_twice({input})).from_cache);
  }
}

TEST_CASE("a bad link input is explained", "[compiler]") {
  using enum LinkInput::Kind;
  CHECK_FAILS(calling_twice({{source, "", "step.cu"}}), "step.cu is empty");
  CHECK_FAILS(compile(calling_twice({{source, "\nint x = unknown;", "step.cu"}})), "step.cu(2)", "unknown");
  CHECK_FAILS(compile(calling_twice({{lto_ir, "plain words", "step.o"}})), "step.o is not LTO-IR");
  CHECK_FAILS(compile(calling_twice({{ptx, ".version 8.0\nplain words", "step.ptx"}})), "cannot link", "nvJitLink");
  CHECK_FAILS(compile(calling_twice({{source, "float other() { return 1; }"}})), "twice", "must be defined once");
  CHECK_FAILS(compile(calling_twice({{source, twice_source}, {source, twice_source}})), "must be defined once");
}

TEST_CASE("misuse of the tile language stops at a message for the author", "[compiler]") {
  const std::string shape = "static constexpr Shape shape{1, 256};\n";
  CHECK_FAILS(compile_struct("static void run(auto block, Tensor<float, 1> x) {}"), "declares its tile");
  CHECK_FAILS(compile_struct(shape + "static void run(auto block, float* x) {}"), "run() takes only numbers");
  CHECK_FAILS(compile_struct(shape + "static void run(auto block, Tensor<const float, 1> x) {\n"
                                     "  for (const Position at : tiles(block, x)) store(x.at(at), zeros(block)); }"),
              "this Tensor is const", "mine.cuh(6)");
  CHECK_FAILS(compile_struct(shape + "static void run(auto block, Tensor<float, 1> x) {\n"
                                     "  for (const Position at : tiles(block, x)) store(x.at(at), 1.0F); }"),
              "full(block, value)");
  CHECK_FAILS(compile_struct("using A = Input<bf16, 256, 256>;\n"
                             "static void run(auto block, Ring<A, A> ring, A a, Output<bf16, 128, 128> c) {}"),
              "more shared memory than the target has");
}

TEST_CASE("a cubin has no variable for a constant that nothing reads, whatever the options", "[compiler]") {
  const Template source = Template::from_source(R"(
    #include "tile/tile.cuh"
    namespace tile {
    template <int n> struct Table {
      static constexpr int folded = n;
      static constexpr int indexed[3] = {n, 7, 9};
    };
    }
    struct look {
      static constexpr tile::Shape shape{1, 32};
      static void run(auto block, tile::Tensor<int, 1> x) {
        store(x.at(0), tile::full(block, tile::Table<5>::indexed[x(0)] + tile::Table<5>::folded));
      }
    };)");
  const std::string option =
      GENERATE(as<std::string>{}, "-DNONE", "-lineinfo", "--use_fast_math", "-maxrregcount=64", "-G");
  CAPTURE(option);
  const Binary binary =
      source.instantiate("look", {}, {.compiler_options = {option}}).compile(Target::named("sm_100a"));
  const auto kept = compiler::read_variable(binary.cubin, "_ZN4tile5TableILi5EE7indexedE");
  CHECK(kept == std::string_view("\5\0\0\0\7\0\0\0\11\0\0\0", 12));
  CHECK(binary.registers > 0);
  if (option != "-G") CHECK_FALSE(test::contains(binary.cubin, {"_ZN4tile5TableILi5EE6foldedE"}));
}

TEST_CASE("a user's own names and headers win over the language's", "[compiler]") {
  const test::Folder folder;
  std::filesystem::create_directory(folder.path() / "tile");
  folder.write("tile/math.cuh", "struct Window { static constexpr int width = 32; };");
  const Template source = Template::from_file(folder.write("main.cuh", R"(
    #include "tile/math.cuh"
    #include "tile/tile.cuh"
    template <class Sizes, tile::Order order>
    struct clear {
      static constexpr tile::Shape shape{1, Sizes::width};
      static void run(auto block, tile::Tensor<float> y) { store(y.at(0, 0), zeros(block)); }
    };)"));
  CHECK_CONTAINS(compile(source.instantiate("clear<Window, column_major>")).kernel, "Sizes=Window");
}

TEST_CASE("a copy of the language in an include folder yields to the library's own", "[compiler]") {
  const test::Folder folder;
  std::filesystem::create_directory(folder.path() / "tile");
  for (const char* name : {"tile/tile.cuh", "tile/math.cuh"}) folder.write(name, "#error of another version");
  const Template source =
      Template::from_source("#include <tile/tile.cuh>\n#include \"tile/math.cuh\"\n__global__ void go(tile::bf16*) {}",
                            {.include_folders = {folder.path()}});
  CHECK_FALSE(compile(source.instantiate("go")).cubin.empty());
}
