// The path of a call of any operation, after its arguments have been described.
#pragma once

#include "dispatch/choice.hpp"

namespace tilemint::dispatch {

/// The short path, for a call that differs from a recent one of this thread only in its addresses. False, with nothing
/// done, for any other.
bool repeat(StreamRef stream, const Signature& call);

/// Checks the memory, chooses a plan unless one is given, records the launches and queues them.
void queue_call(StreamRef stream, const Signature& call, const SingleProblem& problem, const Enqueue& enqueue,
                const std::any* plan = nullptr);

}  // namespace tilemint::dispatch
