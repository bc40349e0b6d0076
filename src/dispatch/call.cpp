#include "dispatch/call.hpp"

#include "driver/device_fault.hpp"
#include "runtime/scratch.hpp"

namespace tilemint::dispatch {

bool repeat(StreamRef stream, const Signature& call) {
  const std::shared_ptr<Replay> replay = Recent<Replay>::find(call.key());
  if (replay == nullptr) return false;
  const driver::CallScope scope(stream.device());
  return replay->repeat(stream, call);
}

void queue_call(StreamRef stream, const Signature& call, const SingleProblem& problem, const Enqueue& enqueue,
                const std::any* plan) {
  const driver::CallScope scope(stream.device());
  check_memory(stream, call);
  const std::shared_ptr<const Choice> choice =
      plan == nullptr ? choose(stream, problem) : std::make_shared<const Choice>(choice_of(stream, problem, *plan));
  const std::size_t bytes = choice->scratch_bytes;
  const runtime::CallScratch memory(stream, lent_or_own(call.scratch(), bytes, choice->usual_scratch_bytes), bytes,
                                    call.name());
  const Scratch scratch{memory.data(), bytes};
  auto replay = std::make_shared<Replay>(call, scratch, choice->usual_scratch_bytes);
  Launches launches(stream, choice->kernels, scratch, *replay, true);
  enqueue(choice->plan, launches);
  replay->queue(stream);
  if (plan == nullptr && choice->is_final && launches.is_whole()) Recent<Replay>::store(call.key(), std::move(replay));
}

}  // namespace tilemint::dispatch
