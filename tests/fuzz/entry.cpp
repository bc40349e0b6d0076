// Any bytes are refused with a reason, or are exactly the file of an entry.
#include "fuzz/fuzz.hpp"
#include "runtime/compiled_kernel.hpp"

using namespace tilemint;

void fuzz(std::string_view bytes) {
  const std::string file = with_checksum(bytes);
  std::string fault;
  const auto entry = cache::decode(file, fault);
  require(entry ? cache::encode(*entry) == file : !fault.empty());
  if (entry) require(runtime::problems_in(*entry).size() <= file.size());
  if (const auto built = runtime::from_entry(entry)) require(built->cubin == entry->payload);
}
