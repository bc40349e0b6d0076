// What the public classes keep to themselves. Nothing here is part of the interface.
#pragma once

namespace tilemint::detail {

struct Access;
class AnyProblem;
struct ConditionalState;
struct KernelState;
class Lease;
class CaptureSession;
struct TemplateState;
struct UserCode;

}  // namespace tilemint::detail
