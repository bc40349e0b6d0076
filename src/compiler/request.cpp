#include "compiler/request.hpp"

#include "compiler/packing.hpp"

namespace tilemint::compiler {
namespace {

constexpr std::string_view question_mark = "?";

template <std::size_t kind = 0>
Request take_request(Unpacker& unpacker, std::size_t given) {
  if constexpr (kind + 1 < std::variant_size_v<Request>) {
    if (given != kind) return take_request<kind + 1>(unpacker, given);
  }
  return unpacker.take<std::variant_alternative_t<kind, Request>>();
}

}  // namespace

Channel::Message to_message(const Request& request, const MemoryLimit& limit) {
  return std::visit([&](const auto& one) { return packed(request.index(), one, limit); }, request);
}

Channel::Message to_message(const Output& output) { return packed(Status::ok, output); }
Channel::Message to_message(const Error& error) { return packed(error.status(), error.what()); }

std::pair<Request, MemoryLimit> read_request(Channel::Message message) {
  Unpacker unpacker{std::move(message)};
  Request request = take_request(unpacker, unpacker.take<std::size_t>());
  return {std::move(request), unpacker.take<MemoryLimit>()};
}

Output read_output(Channel::Message message) {
  Unpacker unpacker{std::move(message)};
  if (const auto status = unpacker.take<Status>(); status != Status::ok)
    throw Error(status, unpacker.take<std::string>());
  return unpacker.take<Output>();
}

ReadFile files_of_host(const Channel& channel) {
  return [&channel](const std::string& path) {
    auto reply = channel.send({std::string(question_mark), path}) ? channel.receive() : std::nullopt;
    if (!reply) throw Error(Status::compile_failed, "the compiler's host program is gone");
    return Unpacker{std::move(*reply)}.take<std::vector<VirtualFile>>();
  };
}

std::optional<Channel::Message> answer_question(const Channel::Message& message, const ReadFile& read) {
  if (message.size() != 2 || message[0] != question_mark) return std::nullopt;
  return packed(read(message[1]));
}

}  // namespace tilemint::compiler
