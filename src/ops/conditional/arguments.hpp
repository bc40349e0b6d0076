// Written by scripts/generate from src/ops/conditional/schema.toml. Do not edit.
// schema c5242d144c69ffcd
#pragma once

#include "dispatch/fields.hpp"
#include "dispatch/signature.hpp"
#include "tilemint/problem.hpp"

namespace tilemint::ops {

Problem parse_conditional(const dispatch::Fields::Values& values);

}  // namespace tilemint::ops
