#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace tilemint {

/// One end of a stream socket between two processes, which it owns.
class Channel {
 public:
  using Message = std::vector<std::string>;
  /// It is called every poll_interval while a transfer waits. If it throws, the channel is of no further use.
  using Poll = std::function<void()>;

  explicit Channel(int socket) : socket_(socket) {}
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  /// False if the other end is gone.
  [[nodiscard]] bool send(const Message& message, const Poll& poll = {}) const;
  /// Null if the other end is gone, or is no Channel.
  [[nodiscard]] std::optional<Message> receive(const Poll& poll = {}) const;

  /// The other end notices, even if a forked child has a copy of this one.
  void hang_up() const;
  /// False if the time ran out first.
  [[nodiscard]] bool wait_for_hang_up(std::chrono::milliseconds timeout) const;

 private:
  [[nodiscard]] bool read(void* bytes, std::size_t count, const Poll& poll) const;
  /// After a transfer has failed: whether it can be tried again.
  [[nodiscard]] bool wait_to_retry(short event, const Poll& poll) const;

  int socket_;
};

}  // namespace tilemint
