// Estimates a plan's time from its waves, its traffic and its pipeline. docs/gemm.md describes the model.
#pragma once

#include "ops/gemm/plan.hpp"

namespace tilemint::ops {

/// Times are in microseconds, and rates are for each microsecond. bench/calibrate fits them.
struct Rates {
  double launch;            ///< From one kernel's last store to the next one's first product.
  double late_start;        ///< What is added when the kernel before leaves no room to set up beside it.
  double multiply_adds;     ///< Of one multiprocessor, with the rest idle.
  double full_load;         ///< How much slower it gets when all are busy, and the power limit lowers the clock.
  double shared_reads;      ///< Bytes of operands from shared memory to the tensor cores.
  double intake;            ///< Bytes from L2 into one multiprocessor.
  double padding;           ///< What a byte beyond the edge costs of that.
  double step;              ///< The least time for one step of k,
  double slice;             ///< and for each 32 bytes of its depth.
  double latency;           ///< From freeing a stage to finding it full.
  double l2;                ///< Bytes from L2, for each multiprocessor of the device, that cost a microsecond more.
  double memory;            ///< Bytes from memory, for each multiprocessor of the device.
  double tile;              ///< Between one tile's last product and the next one's first.
  double stores;            ///< Bytes of output from one multiprocessor.
  double transposed;        ///< How much longer a column-major tile takes to store.
  double split;             ///< To combine the accumulators of a cluster,
  double member;            ///< and for each of its blocks.
  double exchange;          ///< Bytes of accumulators between the blocks of a cluster.
  double second_kernel;     ///< To add parts,
  double part;              ///< and for each part.
  double added;             ///< Elements of the parts that the second kernel adds.
  double crowding;          ///< The chance that blocks pile up on one multiprocessor while others idle.
  double promotion;         ///< The wait for a promotion interval's product,
  double promoted;          ///< and for each of its elements.
  double block_scales;      ///< To read a step's scales where 128 columns share one,
  double column_scales;     ///< or else for each element of the tile.
  double left_transposed;   ///< How much longer a step takes if an f32 or tf32 kernel's left operand is not K-major.
  double sparse_rows;       ///< What a step still costs a warpgroup that has no rows of its group.
  double epilogue;          ///< For each element of a tile, if the epilogue is more than a store.
  double handover;          ///< In a ping-pong, between one tile's last product and the next one's first.
  double lone_epilogue;     ///< How much longer one warpgroup takes over an epilogue than two.
  double lone_promotion;    ///< How much longer the wait for a product is, if no other warpgroup covers it.
  double narrow_lines;      ///< How much longer memory takes if a step reads only 128 bytes of each line,
  double idle_memory;       ///< and if few multiprocessors read it.
  double fabric;            ///< How much longer an operand takes if blocks read it through both halves of L2.
  double scatter;           ///< The chance that neighbouring clusters lie in different GPCs.
  double multicast;         ///< To start and end a cluster that multicasts.
  double dequantized;       ///< Weights of int4 that one multiprocessor dequantizes,
  double lone_dequantized;  ///< and that one warpgroup does.
  double fp4;               ///< How much longer the floats among the codes take.

  bool operator==(const Rates&) const = default;
};

double estimate_microseconds(const GemmProblem& problem, const GemmPlan& plan, const Target& target,
                             const Rates& rates);

}  // namespace tilemint::ops
