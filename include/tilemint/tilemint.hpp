// The whole C++ API. Calls report failure by throwing tilemint::Error, and may be made from any thread.
#pragma once

#include "tilemint/buffer.hpp"
#include "tilemint/device.hpp"
#include "tilemint/dtype.hpp"
#include "tilemint/epilogue.hpp"
#include "tilemint/error.hpp"
#include "tilemint/event.hpp"
#include "tilemint/gemm.hpp"
#include "tilemint/info.hpp"
#include "tilemint/kernel.hpp"
#include "tilemint/log.hpp"
#include "tilemint/problem.hpp"
#include "tilemint/settings.hpp"
#include "tilemint/stream.hpp"
#include "tilemint/target.hpp"
#include "tilemint/template.hpp"
#include "tilemint/tensor.hpp"
