#include <sys/resource.h>

#include <csignal>
#include <set>

#include "base/os/filesystem.hpp"
#include "cache/store.hpp"
#include "support/catch.hpp"
#include "support/parallel.hpp"
#include "support/sandbox.hpp"
#include "tilemint/tilemint.hpp"

namespace {

using namespace tilemint;
using cache::Entry;
using cache::Store;

Entry entry_for(std::string_view content, std::string_view compiler = "compiler") {
  return {{Digest::of(content), Digest::of(compiler)}, "facts", std::string("cu\0bin", 6)};
}

std::string payload_in(const std::optional<Entry>& entry) { return entry.value_or(Entry{{}, "", "(none)"}).payload; }

/// A kernel in a file of its own, with a header beside it.
Template scaler_in(const test::Folder& folder, std::string_view header) {
  folder.write("factor.cuh", header);
  return Template::from_file(folder.write(
      "scale.cu", "#include \"factor.cuh\"\ntemplate <int n> __global__ void scale(int* x) { *x *= factor + n; }"));
}

}  // namespace

TEST_CASE("an entry's file has the documented layout, and reads back", "[cache]") {
  const Entry entry = entry_for("kernel");
  const std::string file = cache::encode(entry);
  const auto bytes_of = [](const Digest& digest) { return std::string(digest.bytes.begin(), digest.bytes.end()); };
  const auto word = [](char value) { return value + std::string(7, '\0'); };
  const std::string checked =
      bytes_of(entry.key.content) + bytes_of(entry.key.compiler) + word(5) + word(6) + "facts" + entry.payload;
  CHECK(file == "TILEMINT" + word(1) + bytes_of(Digest::of(checked)) + checked);

  std::string fault;
  const Entry read = cache::decode(file, fault).value_or(Entry{});
  CHECK(read.key == entry.key);
  CHECK(read.description == entry.description);
  CHECK(read.payload == entry.payload);
}

TEST_CASE("the hash is XXH3-128, and keeps its fields apart", "[cache]") {
  CHECK(Digest::of("").hex() == "99aa06d3014798d86001c324468d497f");
  CHECK(Hasher().add("ab").add("c").digest().hex() != Hasher().add("a").add("bc").digest().hex());
}

TEST_CASE("an entry that is cut short, extended or changed in any byte is detected", "[cache]") {
  const std::string file = cache::encode(entry_for("kernel"));
  const auto is_refused = [](const std::string& bytes) {
    std::string fault;
    return !cache::decode(bytes, fault) && !fault.empty();
  };
  CHECK(is_refused(file + "x"));
  for (std::size_t at = 0; at < file.size(); ++at) {
    INFO("byte " << at);
    std::string changed = file;
    changed[at] ^= 0x40;
    CHECK(is_refused(changed));
    CHECK(is_refused(file.substr(0, at)));
  }
}

TEST_CASE("a store finds an entry by its key, or by its content for a machine with no compiler", "[cache]") {
  const test::Folder folder;
  const Store store(folder.path() / "new/cache", 1 << 30);
  const Entry entry = entry_for("kernel");
  CHECK_FALSE(store.find(entry.key).has_value());
  store.put(entry);
  CHECK(payload_in(store.find(entry.key)) == entry.payload);
  CHECK_FALSE(store.find(entry_for("kernel", "newer compiler").key).has_value());
  const auto is_it = [&](cache::Entry&& found) { return found.payload == entry.payload; };
  CHECK(store.find_each(entry.key.content, is_it));
  const auto& bytes = entry.key.content.bytes;
  CHECK(store.find_each(cache::Prefix{bytes[0], bytes[1], bytes[2], bytes[3]}, is_it));
  CHECK_FALSE(
      store.find_each(cache::Prefix{bytes[0], bytes[1], bytes[2], static_cast<std::uint8_t>(~bytes[3])}, is_it));
  CHECK(store.list().at(0).path == store.folder().path_of(entry.key));
  CHECK(fs::status(folder.path() / "new/cache").permissions() == fs::perms::owner_all);
}

TEST_CASE("a damaged or misplaced entry is a miss with one warning, and is replaced", "[cache]") {
  const test::Folder folder;
  const test::Log log;
  const Store store(folder.path(), 1 << 30);
  const Entry entry = entry_for("kernel");
  const std::string damaged = GENERATE(std::string(), cache::encode(entry_for("kernel")).substr(0, 85),
                                       cache::encode(entry_for("another kernel")));
  folder.write(store.folder().path_of(entry.key), damaged);
  CHECK_FALSE(store.find(entry.key).has_value());
  CHECK_FALSE(store.find(entry.key).has_value());
  CHECK(log.count("ignoring the cache entry " + store.folder().path_of(entry.key).string()) == 1);
  store.put(entry);
  CHECK(payload_in(store.find(entry.key)) == entry.payload);
}

TEST_CASE("a folder that cannot be written gives one warning and no error", "[cache]") {
  const test::Folder folder;
  const test::Log log;
  const Store store(folder.write("file", "") / "cache",
                    1 << 30);  // permissions would not stop a test that runs as root
  store.put(entry_for("first"));
  store.put(entry_for("second"));
  CHECK(log.count("stay in memory only") == 1);
  CHECK_FALSE(store.find(entry_for("first").key).has_value());
}

TEST_CASE("a write that stops half way leaves no file", "[cache]") {
  const test::Folder folder;
  const test::Log log;
  rlimit usual{};
  REQUIRE(::getrlimit(RLIMIT_FSIZE, &usual) == 0);
  const rlimit small{40, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  REQUIRE(::setrlimit(RLIMIT_FSIZE, &small) == 0);
  Store(folder.path(), 1 << 30).put(entry_for("kernel"));
  ::setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  CHECK(folder.files() == std::vector{folder.path() / "tilemint.lock"});
  CHECK(log.count("stay in memory only") == 1);
}

TEST_CASE("readers see a whole entry while writers replace it", "[cache]") {
  const test::Folder folder;
  const Store store(folder.path(), 1 << 30);
  Entry entry = entry_for("kernel");
  entry.payload.assign(100'000, 'x');
  store.put(entry);
  std::atomic<int> misses = 0;
  test::in_parallel(
      200,
      [&](std::size_t turn) {
        if (turn % 2 == 0) store.put(entry);
        if (!store.find(entry.key)) ++misses;
      },
      8);
  CHECK(misses.load() == 0);
  CHECK(store.list().size() == 1);
}

TEST_CASE("the key follows a header, an argument, an option and the target, but not the path", "[cache]") {
  const test::Folder here, elsewhere, edited, entries;
  const test::Setting cache_dir("cache_dir", entries.path().string());
  const Target target = Target::named("sm_80");
  const Template source = scaler_in(here, "constexpr int factor = 2;");

  const Binary first = source.instantiate("scale<1>").compile(target);
  const Binary moved = scaler_in(elsewhere, "constexpr int factor = 2;").instantiate("scale<1>").compile(target);
  CHECK_FALSE(first.from_cache);
  CHECK(moved.from_cache);
  CHECK(moved.key == first.key);

  const std::set<std::string> keys{
      first.key, scaler_in(edited, "constexpr int factor = 3;").instantiate("scale<1>").compile(target).key,
      source.instantiate("scale<2>").compile(target).key,
      source.instantiate("scale<1>", {}, {.compiler_options = {"--use_fast_math"}}).compile(target).key,
      source.instantiate("scale<1>").compile(Target::named("sm_86")).key};
  CHECK(keys.size() == 5);
  CHECK(cache_contents().kernels == 5);
}

TEST_CASE("with the cache off, a kernel is still compiled only once", "[cache]") {
  const test::Folder folder;
  const test::Setting off("cache_dir", "off");
  const Template source = scaler_in(folder, "constexpr int factor = 17;");
  CHECK_FALSE(source.instantiate("scale<1>").compile(Target::named("sm_80")).from_cache);
  CHECK(source.instantiate("scale<1>").compile(Target::named("sm_80")).from_cache);
}
