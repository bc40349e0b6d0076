#include "base/os/filesystem.hpp"
#include "cache/bundle.hpp"
#include "cache/record_store.hpp"
#include "cache/store.hpp"
#include "support/catch.hpp"
#include "support/parallel.hpp"
#include "support/sandbox.hpp"

namespace {

using namespace tilemint;
using namespace tilemint::cache;
using namespace std::chrono_literals;

/// Its file has 1000 bytes.
Entry numbered(std::size_t number) { return {{Digest::of(std::to_string(number)), {}}, "", std::string(920, 'x')}; }

std::uint64_t bytes_in(const Store& store) {
  std::uint64_t bytes = 0;
  for (const Store::Listed& entry : store.list()) bytes += entry.bytes;
  return bytes;
}

Record record_with(const std::string& gpu, std::int64_t time, const std::string& best) {
  return {"gemm", "sm_90a", 132, "hopper", {{gpu, "source", "compiler", time, "usual", best, {{best, {2.5, 0.125}}}}}};
}

}  // namespace

TEST_CASE("1000 variants stay under a small limit, and no reader sees a fault", "[cache]") {
  const test::Folder folder;
  const test::Log log;
  const Store store(folder.path(), 50'000);
  std::atomic<std::uint64_t> most = 0;
  test::in_parallel(
      1000,
      [&](std::size_t i) {
        store.put(numbered(i));
        for (std::size_t earlier = i; earlier + 60 > i && earlier > 6; earlier -= 6)
          (void)store.find(numbered(earlier).key);
        const ProcessLock lock = store.folder().lock_for_writing();
        if (i % 20 == 0) most = std::max(most.load(), bytes_in(store));
      },
      4);
  CHECK(most.load() <= 50'000);
  CHECK(bytes_in(store) >= 45'000);
  CHECK(log.messages().empty());
  CHECK(folder.files().size() == store.list().size() + 1);
}

TEST_CASE("eviction takes the least recently used, and a hit marks its entry at most hourly", "[cache]") {
  const test::Folder folder;
  const Store store(folder.path(), 3000);
  const auto path = [&](std::size_t i) { return store.folder().path_of(numbered(i).key); };
  const auto now = fs::file_time_type::clock::now();
  for (std::size_t i = 0; i < 3; ++i) store.put(numbered(i));
  fs::last_write_time(path(0), now - 3h);
  fs::last_write_time(path(1), now - 2h);
  fs::last_write_time(path(2), now - 10min);
  CHECK((store.find(numbered(0).key) && store.find(numbered(2).key)));
  CHECK((fs::last_write_time(path(2)) == now - 10min));
  store.put(numbered(3));
  CHECK((is_file(path(0)) && !is_file(path(1)) && is_file(path(2)) && is_file(path(3))));
}

TEST_CASE("a damaged count is made afresh, and an entry beyond the limit evicts nothing", "[cache]") {
  const test::Folder folder;
  const test::Log log;
  const Store store(folder.path(), 3000);
  for (std::size_t i = 0; i < 3; ++i) store.put(numbered(i));
  folder.write("tilemint.lock", std::string(24, '\0'));
  store.put(numbered(3));
  CHECK(bytes_in(store) == 3000);
  CHECK_FALSE(store.put({numbered(4).key, "", std::string(3000, 'x')}));
  CHECK(log.count("does not fit a TILEMINT_CACHE_SIZE of 3000") == 1);
  CHECK(bytes_in(store) == 3000);
}

TEST_CASE("a cache that is shared with a group gives the group what is added to it", "[cache]") {
  const test::Folder folder;
  fs::permissions(folder.path(), static_cast<fs::perms>(0770));
  const Store store(folder.path(), 3000);
  store.put(numbered(0));
  CHECK(fs::status(store.folder().path_of(numbered(0).key).parent_path()).permissions() ==
        static_cast<fs::perms>(0770));
  CHECK(fs::status(folder.path() / "tilemint.lock").permissions() == static_cast<fs::perms>(0660));
}

TEST_CASE("a lock excludes others on its own topic alone, until it ends", "[cache]") {
  const test::Folder place;
  const Folder folder(place.path());
  std::optional first = folder.lock_for(Digest::of("one"), 0s);
  CHECK(folder.lock_for(Digest::of("one"), 20ms).state == File::Lock::busy);
  CHECK(folder.lock_for(Digest::of("two"), 0s).state == File::Lock::held);
  first.reset();
  CHECK(folder.lock_for(Digest::of("one"), 0s).state == File::Lock::held);
}

TEST_CASE("records from many writers merge, and the later run chooses", "[cache]") {
  const test::Folder place;
  const Folder folder(place.path());
  test::in_parallel(
      20,
      [&](std::size_t i) {
        merge_record(folder, record_with(i % 2 == 0 ? "H100" : "H200", std::int64_t(i), std::to_string(i)));
      },
      8);
  const Record merged = find_record(folder, record_with("", 0, "").file_name()).value_or(Record{});
  REQUIRE(merged.runs.size() == 2);
  for (const Run& run : merged.runs) {
    CHECK(run.best == (run.gpu == "H100" ? "18" : "19"));
    CHECK(run.timings.size() == 10);
  }
}

TEST_CASE("a record that is cut short gets one warning and is rebuilt; one of a later format is left alone",
          "[cache]") {
  const test::Folder place;
  const test::Log log;
  const Folder folder(place.path());
  Record record = record_with("H200", 1, "best");
  record.controls["file"] = std::string("\0\xFF", 2);
  const std::string name = record.file_name();
  const fs::path path = place.write("tuning/" + name, encode(record).substr(0, GENERATE(0, 100)));
  CHECK_FALSE((find_record(folder, name) || find_record(folder, name)));
  CHECK(log.count("ignoring the tuning record") == 1);
  merge_record(folder, record);
  CHECK((find_record(folder, name) == record));
  CHECK(is_file(fs::path(path).replace_extension(".damaged")));

  place.write(path, R"({"format": 2})");
  CHECK_FAILS(merge_record(folder, record), "format version 2");
  CHECK(read_file(path) == R"({"format": 2})");
}

TEST_CASE("a bundle reads back whole, and is refused if it is cut or changed anywhere", "[cache]") {
  const std::string file = encode(Bundle{"0.1.0", "hash", "line\n", {record_with("H200", 1, "best")}, {numbered(1)}});
  CHECK((encode(decode_bundle(file)) == file));
  for (std::size_t at = 0; at < file.size(); at += at < 64 ? 1 : 7) {
    std::string changed = file;
    changed[at] ^= 0x10;
    CHECK_THROWS_AS(decode_bundle(changed), Unreadable);
    CHECK_THROWS_AS(decode_bundle(file.substr(0, at)), Unreadable);
  }
}
