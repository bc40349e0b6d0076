#include "base/fail.hpp"

namespace tilemint {

void fail_with(Status status, fmt::string_view format, fmt::format_args arguments) {
  throw Error(status, fmt::vformat(format, arguments));
}

}  // namespace tilemint
