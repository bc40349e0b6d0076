// Throws tilemint::Error with a formatted message.
#pragma once

#include <fmt/core.h>

#include "tilemint/error.hpp"

namespace tilemint {

[[noreturn, gnu::cold, gnu::noinline]] void fail_with(Status status, fmt::string_view format,
                                                      fmt::format_args arguments);

template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void fail(Status status, fmt::format_string<const Arguments&...> format,
                                                 const Arguments&... arguments) {
  fail_with(status, format, fmt::make_format_args(arguments...));
}

/// Fails because of something that the caller passed.
template <class... Arguments>
[[noreturn, gnu::cold, gnu::noinline]] void refuse(fmt::format_string<const Arguments&...> format,
                                                   const Arguments&... arguments) {
  fail_with(Status::invalid_argument, format, fmt::make_format_args(arguments...));
}

}  // namespace tilemint
