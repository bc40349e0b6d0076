#include "runtime/recorder.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <map>
#include <mutex>
#include <set>
#include <system_error>

#include "base/hash.hpp"
#include "base/immortal.hpp"
#include "base/log.hpp"
#include "base/os/filesystem.hpp"
#include "base/text.hpp"

namespace tilemint::runtime {
namespace {

class ProblemList {
 public:
  void add(const fs::path& path, const std::string& line) {
    const Digest digest = Digest::of(line);
    if (lines_.contains(digest)) return;
    if (read_ == 0 && !fs::exists(path.parent_path())) make_private_folder(path.parent_path());
    File file(path, O_RDWR | O_CREAT | O_APPEND | O_NONBLOCK, 0666);
    // A line that two processes both write does no harm, so the lock is not worth a stall.
    const bool is_alone =
        file.lock(0, std::chrono::milliseconds(settings().jit == Jit::background ? 1 : 200)) != File::Lock::busy;
    const struct stat status = file.status();
    if (S_ISREG(status.st_mode)) read_new_lines(file, static_cast<std::uint64_t>(status.st_size), path);
    if (lines_.contains(digest)) return;
    try {
      file.write((is_open_ended_ ? "\n" : "") + line + "\n");
    } catch (const std::system_error&) {
      // Half a line could read as another problem.
      if (is_alone && ::ftruncate(file.number(), status.st_size) != 0) is_open_ended_ = true;
      throw;
    }
    lines_.insert(digest);
  }

 private:
  void read_new_lines(const File& file, std::uint64_t size, const fs::path& path) {
    if (size < read_) read_ = 0;
    if (size - read_ > std::uint64_t{256} << 20)
      throw std::system_error(std::make_error_code(std::errc::file_too_large),
                              path.string() + " is larger than any list");
    const std::string text = file.read(read_);
    if (text.find('\0') != std::string::npos)
      throw std::system_error(std::make_error_code(std::errc::invalid_argument), path.string() + " is not UTF-8 text");
    const std::size_t whole = text.rfind('\n') + 1;
    for (const std::string_view line : split(std::string_view(text).substr(0, whole), "\n"))
      lines_.insert(Digest::of(trim(line)));
    read_ += whole;
    is_open_ended_ = whole < text.size();
  }

  std::set<Digest> lines_;
  std::uint64_t read_ = 0;
  bool is_open_ended_ = false;
};

struct ProblemLists {
  std::mutex mutex;
  std::map<fs::path, ProblemList> by_path;
};

}  // namespace

void record_line(const fs::path& path, const std::string& line) {
  auto& all = immortal<ProblemLists>();
  try {
    const std::lock_guard lock(all.mutex);
    all.by_path[path].add(path, line);
  } catch (const std::system_error& error) {
    warn_once(path, fmt::format("problems are not recorded: {}", error.what()));
  }
}

}  // namespace tilemint::runtime
