// Written by scripts/generate from the schemas in src/ops. Do not edit.
#pragma once

#include "tilemint/append_kv.hpp"
#include "tilemint/attention.hpp"
#include "tilemint/bounds.hpp"
#include "tilemint/find_if.hpp"
#include "tilemint/gemm.hpp"
#include "tilemint/map.hpp"
#include "tilemint/merge_attention.hpp"
#include "tilemint/moe.hpp"
#include "tilemint/quantize.hpp"
#include "tilemint/reduce.hpp"
#include "tilemint/rope.hpp"
#include "tilemint/rows.hpp"
#include "tilemint/sample.hpp"
#include "tilemint/scan.hpp"
#include "tilemint/top_k.hpp"
#include "tilemint/weights.hpp"
