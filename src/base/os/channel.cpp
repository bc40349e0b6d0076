#include "base/os/channel.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <cstdint>

#include "base/os/interrupt.hpp"

namespace tilemint {

Channel::~Channel() { ::close(socket_); }

bool Channel::wait_to_retry(short event, const Poll& poll) const {
  if (errno != EAGAIN && errno != EINTR) return false;
  pollfd watched{socket_, event, 0};
  if (::poll(&watched, 1, poll ? static_cast<int>(poll_interval.count()) : -1) <= 0 && poll) poll();
  return true;
}

bool Channel::send(const Message& message, const Poll& poll) const {
  std::string bytes;
  const auto add_size = [&](std::uint64_t size) { bytes.append(reinterpret_cast<const char*>(&size), sizeof size); };
  add_size(message.size());
  for (const std::string& part : message) {
    add_size(part.size());
    bytes += part;
  }
  for (std::size_t done = 0; done < bytes.size();) {
    const ssize_t sent = ::send(socket_, bytes.data() + done, bytes.size() - done, MSG_NOSIGNAL | MSG_DONTWAIT);
    if (sent < 0 && !wait_to_retry(POLLOUT, poll)) return false;
    done += sent < 0 ? 0 : static_cast<std::size_t>(sent);
  }
  return true;
}

bool Channel::read(void* bytes, std::size_t count, const Poll& poll) const {
  for (std::size_t done = 0; done < count;) {
    const ssize_t got = ::recv(socket_, static_cast<char*>(bytes) + done, count - done, MSG_DONTWAIT);
    if (got == 0 || (got < 0 && !wait_to_retry(POLLIN, poll))) return false;
    done += got < 0 ? 0 : static_cast<std::size_t>(got);
  }
  return true;
}

std::optional<Channel::Message> Channel::receive(const Poll& poll) const {
  std::uint64_t size = 0;
  if (!read(&size, sizeof size, poll) || size > 1 << 20) return std::nullopt;
  Message message(size);
  for (std::string& part : message) {
    if (!read(&size, sizeof size, poll) || size > UINT32_MAX) return std::nullopt;
    part.resize(size);
    if (!read(part.data(), size, poll)) return std::nullopt;
  }
  return message;
}

void Channel::hang_up() const { ::shutdown(socket_, SHUT_RDWR); }

bool Channel::wait_for_hang_up(std::chrono::milliseconds timeout) const {
  pollfd watched{socket_, POLLRDHUP, 0};
  return ::poll(&watched, 1, static_cast<int>(timeout.count())) > 0;
}

}  // namespace tilemint
