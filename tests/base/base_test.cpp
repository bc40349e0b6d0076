#include <cstdlib>
#include <random>
#include <set>

#include "base/log.hpp"
#include "base/tensor/overlap.hpp"
#include "base/text.hpp"
#include "support/catch.hpp"
#include "support/sandbox.hpp"
#include "tilemint/tilemint.hpp"

namespace {

using namespace tilemint;
using namespace std::string_view_literals;

/// Sets a variable, and has the library read it, until it leaves scope.
class Variable {
 public:
  Variable(const char* name, const char* value) : name_(name) {
    ::setenv(name, value, 1);
    reset_setting(name);
  }
  Variable(const Variable&) = delete;
  Variable& operator=(const Variable&) = delete;
  ~Variable() {
    ::unsetenv(name_);
    reset_setting(name_);
  }

 private:
  const char* name_;
};

std::string origin_of(std::string_view name) {
  for (const Setting& setting : list_settings()) {
    if (setting.name == name) return setting.origin;
  }
  return "";
}

Tensor random_view(std::mt19937& random) {
  alignas(8) static const std::array<char, 4096> memory{};
  const auto between = [&](int low, int high) { return std::uniform_int_distribution<int>(low, high)(random); };
  std::vector<std::int64_t> extents(between(1, 3));
  std::vector<std::int64_t> strides(extents.size());
  for (std::int64_t& extent : extents) extent = between(0, 20) == 0 ? 0 : between(1, 5);
  for (std::int64_t& stride : strides) stride = between(-6, 14);
  const DType dtype = std::array{DType::u8, DType::bf16, DType::f32}.at(between(0, 2));
  return {memory.data() + 1024 + size_of(dtype) * between(0, 20), dtype, extents, strides};
}

std::set<const char*> bytes_of(const Tensor& tensor) {
  const auto width = static_cast<std::int64_t>(size_of(tensor.dtype()));
  std::set<const char*> bytes;
  for (std::int64_t element = 0; element < tensor.size(); ++element) {
    std::int64_t offset = 0;
    std::int64_t rest = element;
    for (int d = 0; d < tensor.rank(); rest /= tensor.extent(d++)) offset += rest % tensor.extent(d) * tensor.stride(d);
    for (int i = 0; i < width; ++i) bytes.insert(static_cast<const char*>(tensor.data()) + offset * width + i);
  }
  return bytes;
}

}  // namespace

TEST_CASE("UTF-8 and UTF-16 with any line ends become the same text", "[base]") {
  const std::string_view saved = GENERATE("a\n\xC3\xA9\n"sv, "\xEF\xBB\xBF\x61\n\xC3\xA9\n"sv, "a\r\n\xC3\xA9\r\n"sv,
                                          "a\r\xC3\xA9"sv, "\xFF\xFE\x61\0\r\0\n\0\xE9\0"sv, "\xFE\xFF\0a\0\n\0\xE9"sv);
  CHECK(clean_text(saved, "file") == "a\n\xC3\xA9\n");
}

TEST_CASE("a surrogate pair of UTF-16 becomes one character", "[base]") {
  CHECK(clean_text("\xFF\xFE\x3D\xD8\x00\xDE"sv, "file") == "\xF0\x9F\x98\x80\n");
}

TEST_CASE("UTF-16 with a lone surrogate, or cut short, still opens", "[base]") {
  CHECK(clean_text("\xFF\xFEx\0\x3D\xD8y\0\x00\xDEz\0"sv, "file") == "x\xEF\xBF\xBDy\xEF\xBF\xBDz\n");
  CHECK(clean_text("\xFE\xFF\0x\0"sv, "file") == "x\n");
  CHECK(clean_text("\xFE\xFF\0x\xD8\x3D"sv, "file") == "x\n");
  CHECK(clean_text("\xFF\xFE"sv, "file") == "\n");
}

TEST_CASE("without a byte order mark, bytes pass through untouched", "[base]") {
  std::string bytes;
  for (int byte = 1; byte < 256; ++byte) bytes += byte == '\r' ? '\n' : static_cast<char>(byte);
  CHECK(clean_text(bytes, "file") == bytes + "\n");
  CHECK_FAILS(clean_text("x\0y\0"sv, "unmarked.txt"), "unmarked.txt", "zero byte");
}

TEST_CASE("binary data is refused as text, with its name and line", "[base]") {
  CHECK_FAILS(clean_text("a\nb\0c"sv, "kernel.o"), "kernel.o", "not text", "line 2");
}

TEST_CASE("an integer is a whole decimal number that fits 64 bits", "[base]") {
  CHECK(parse_integer("-12").value_or(0) == -12);
  for (const char* text : {"", "12x", " 1", "1.0", "0x10", "9223372036854775808"}) {
    CHECK_FALSE(parse_integer(text).has_value());
  }
}

TEST_CASE("a setting from the API wins over its variable, which wins over the default", "[base]") {
  CHECK(origin_of("lowering") == "default");
  const Variable variable("TILEMINT_LOWERING", "Portable");
  CHECK(settings().lowering == Lowering::portable);
  {
    const test::Setting native("lowering", "native");
    CHECK(settings().lowering == Lowering::native);
    CHECK(origin_of("lowering") == "api");
  }
  CHECK(settings().lowering == Lowering::portable);
  CHECK(origin_of("lowering") == "environment");
}

TEST_CASE("a variable with a bad value is named until it is mended", "[base]") {
  const char* const name = GENERATE(as<const char*>{}, "TILEMINT_LOWERING", "TILEMINT_DEBUG", "TILEMINT_LOG");
  {
    const Variable variable(name, "plenty");
    CHECK_FAILS(settings(), name, "'plenty'", "must be one of");
  }
  CHECK_NOTHROW(settings());
}

TEST_CASE("a bad setting from the API is refused and changes nothing", "[base]") {
  const test::Folder folder;
  const Settings* const before = &settings();
  CHECK_FAILS(set_setting("colour", "red"), "'colour' is not a setting", "cache_dir");
  CHECK_FAILS(set_setting("log", "loud"), "log is 'loud'", "debug, info, warn, error, off");
  CHECK_FAILS(set_setting("cache_dir", folder.write("file", "").string()), "cache_dir", "this is a file");
  CHECK_FAILS(set_setting("toolkit", (folder.path() / "absent").string()), "absent is not a folder");
  CHECK(&settings() == before);
}

TEST_CASE("the log callback gets the messages that pass the level", "[base]") {
  const test::Log heard("info");
  log(LogLevel::debug, "unheard");
  log(LogLevel::info, "{} kernels", 3);
  log(LogLevel::error, "trouble");
  CHECK(heard.messages() == std::vector<std::string>{"3 kernels", "trouble"});
}

TEST_CASE("a log callback that throws does not fail the call", "[base]") {
  int calls = 0;
  set_log_callback([&](LogLevel, std::string_view) { throw std::runtime_error(std::to_string(++calls)); });
  CHECK_NOTHROW(log(LogLevel::warn, "message"));
  set_log_callback({});
  CHECK(calls == 1);
}

TEST_CASE("overlap agrees with a comparison of every byte", "[base]") {
  std::mt19937 random(1);
  int shared = 0;
  for (int round = 0; round < 4000; ++round) {
    const Tensor first = random_view(random);
    const Tensor second = random_view(random);
    const std::set<const char*> bytes = bytes_of(first);
    bool expected = false;
    for (const char* byte : bytes_of(second)) expected |= bytes.contains(byte);
    shared += expected ? 1 : 0;
    INFO("round " << round);
    REQUIRE(overlap(first, second) == expected);
    REQUIRE(overlaps_itself(first) == (bytes.size() < first.size() * size_of(first.dtype())));
  }
  CHECK(shared > 400);
  CHECK(shared < 3600);
}

TEST_CASE("the two halves of a large matrix's rows do not overlap", "[base]") {
  const char first_byte = 0;
  const Tensor whole(&first_byte, DType::bf16, {1 << 20, 8192});
  CHECK_FALSE(overlap(whole.slice(1, 0, 4096), whole.slice(1, 4096, 8192)));
  CHECK(overlap(whole.slice(1, 0, 4097), whole.slice(1, 4096, 8192)));
}

TEST_CASE("an impossible tensor is refused with its extents", "[base]") {
  CHECK_FAILS(Tensor(nullptr, DType::f32, {4, -1}), "4x-1", "negative");
  CHECK_FAILS(Tensor(nullptr, DType::f32, {4, 4}, {1}), "2 extents but 1 strides");
  CHECK_FAILS(Tensor(nullptr, DType::f32, {1LL << 40, 1LL << 40}), "larger than any memory");
  CHECK_FAILS(Tensor(nullptr, DType::f32, {4, 4}).slice(0, 2, 5), "[2, 5)", "4x4");
  CHECK_FAILS(Tensor(nullptr, DType::f32, {4}).transposed(), "no dimension");
}

TEST_CASE("the 16-bit floats round to nearest even", "[base]") {
  CHECK(float{bf16(257.0F)} == 256);
  CHECK(float{bf16(259.0F)} == 260);
  CHECK(float{f16(2049.0F)} == 2048);
  CHECK(float{f16(2051.0F)} == 2052);
  CHECK(f16(65520.0F).bits == 0x7C00);
  CHECK(f16(0x1p-24F).bits == 1);
}
