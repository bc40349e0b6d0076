#include "cache/bundle.hpp"

#include <fcntl.h>
#include <fmt/core.h>

#include <cstring>
#include <functional>
#include <system_error>

#include "base/os/interrupt.hpp"
#include "cache/folder.hpp"

namespace tilemint::cache {
namespace {

constexpr std::array<char, 8> magic{'\x89', 'T', 'M', 'B', 'N', 'D', 'L', '\0'};
constexpr std::uint64_t bundle_version = 1;

struct Header {
  std::array<char, 8> magic;
  std::uint64_t version;
  Digest checksum;  ///< Of everything after it.
  std::uint64_t bytes;
};

enum Section : std::uint64_t {
  version_section = 1,
  templates_section,
  problems_section,
  record_section,
  entry_section
};

struct SectionHeader {
  std::uint64_t kind;
  std::uint64_t bytes;
};

static_assert(sizeof(Header) == 40 && sizeof(SectionHeader) == 16);

template <class T>
T take(std::string_view bytes) {
  if (bytes.size() < sizeof(T)) throw Unreadable("it is cut short");
  T value{};
  std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
  return value;
}

/// This needs only the start of the file, so that a wrong one is refused before it is read.
Header check_header(std::string_view start, std::uint64_t file_bytes) {
  if (!starts_bundle(start)) throw Unreadable("it is not a bundle");
  const auto header = take<Header>(start);
  if (header.version != bundle_version) {
    throw Unreadable(fmt::format("it has format version {}, and this library reads {}", header.version, bundle_version),
                     header.version > bundle_version);
  }
  if (header.bytes != file_bytes)
    throw Unreadable(fmt::format("it has {} bytes, but should have {}", file_bytes, header.bytes));
  if (file_bytes > max_bundle_bytes) throw Unreadable("it is larger than 4 GiB");
  return header;
}

void add_section(Bundle& bundle, Section kind, std::string_view bytes) {
  std::string fault;
  switch (kind) {
    case version_section: bundle.version = bytes.substr(0, 64); return;
    case templates_section: bundle.templates = bytes; return;
    case problems_section: bundle.problems = bytes; return;
    case record_section: return bundle.records.push_back(decode_record(bytes));
    case entry_section:
      if (std::optional<Entry> entry = decode(bytes, fault)) return bundle.entries.push_back(std::move(*entry));
      throw Unreadable("an entry in it is damaged: " + fault);
  }
}

/// Returns at most `count` bytes of a bundle from `offset` on.
using Source = std::function<std::string(std::uint64_t offset, std::uint64_t count)>;

/// Calls visit(kind, offset, bytes) for each.
template <class Visit>
void each_section(const Source& source, std::uint64_t size, Visit visit) {
  for (std::uint64_t at = sizeof(Header); at < size;) {
    check_interrupt_in_loop();
    const auto section = take<SectionHeader>(source(at, sizeof(SectionHeader)));
    at += sizeof section;
    if (section.kind < version_section || section.kind > entry_section)
      throw Unreadable(fmt::format("it is damaged: a section has the unknown kind {}", section.kind));
    if (at > size || section.bytes > size - at) throw Unreadable("it is damaged: a section runs past its end");
    visit(static_cast<Section>(section.kind), at, section.bytes);
    at += section.bytes;
  }
}

/// Damage is found before anything large is held in memory, and by the quickest check first.
Bundle decode_from(const Source& source, const Header& header) {
  each_section(source, header.bytes, [](auto...) {});
  std::uint64_t at = offsetof(Header, bytes);
  const auto next_piece = [&] {
    check_interrupt_in_loop();
    std::string piece = source(at, std::min<std::uint64_t>(header.bytes - at, 1 << 20));
    at += piece.size();
    return piece;
  };
  if (header.checksum != Digest::of_pieces(next_piece)) throw Unreadable("its checksum is wrong");
  Bundle bundle;
  each_section(source, header.bytes, [&](Section kind, std::uint64_t offset, std::uint64_t bytes) {
    add_section(bundle, kind, source(offset, bytes));
  });
  return bundle;
}

}  // namespace

bool starts_bundle(std::string_view bytes) { return bytes.starts_with(std::string_view(magic.data(), magic.size())); }

std::string encode(const Bundle& bundle) {
  std::string file(sizeof(Header), '\0');
  const auto add = [&](Section kind, std::string_view bytes) {
    check_interrupt_in_loop();
    const SectionHeader section{kind, bytes.size()};
    file.append(reinterpret_cast<const char*>(&section), sizeof section).append(bytes);
  };
  add(version_section, bundle.version);
  add(templates_section, bundle.templates);
  add(problems_section, bundle.problems);
  for (const Record& record : bundle.records) add(record_section, encode(record));
  for (const Entry& entry : bundle.entries) add(entry_section, encode(entry));
  Header header{magic, bundle_version, {}, file.size()};
  std::memcpy(file.data(), &header, sizeof header);
  header.checksum = Digest::of(std::string_view(file).substr(offsetof(Header, bytes)));
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

Bundle decode_bundle(std::string_view bytes) {
  const auto source = [&](std::uint64_t offset, std::uint64_t count) {
    return std::string(bytes.substr(offset, count));
  };
  return decode_from(source, check_header(bytes, bytes.size()));
}

Bundle read_bundle(const std::filesystem::path& path) {
  try {
    const File file(path, O_RDONLY | O_NONBLOCK);
    const struct stat status = file.status();
    if (!S_ISREG(status.st_mode)) throw Unreadable("it is not a file");
    const Header header = check_header(file.read(0, sizeof(Header)), static_cast<std::uint64_t>(status.st_size));
    if (is_world_writable(status)) throw Unreadable("any user can write to it; if you trust it, run chmod o-w on it");
    return decode_from([&](std::uint64_t offset, std::uint64_t count) { return file.read(offset, count); }, header);
  } catch (const std::system_error& error) {
    throw Unreadable(error.code().message());
  } catch (const std::bad_alloc&) {
    throw Unreadable("it is too large for the memory that this process may use");
  }
}

}  // namespace tilemint::cache
