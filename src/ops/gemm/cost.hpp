// Estimates a plan's time from its waves, its traffic and its pipeline. docs/gemm.md describes the model.
#pragma once

#include "ops/gemm/plan.hpp"

namespace tilemint::ops {

/// Times are in microseconds, and rates are for each microsecond. bench/calibrate fits them.
struct Rates {
  double launch;         ///< From one kernel's last store to the next one's first product.
  double multiply_adds;  ///< Of one multiprocessor, with the rest idle.
  double full_load;      ///< How much slower it gets when all are busy, and the power limit lowers the clock.
  double shared_reads;   ///< Bytes of operands from shared memory to the tensor cores.
  double intake;         ///< Bytes from L2 into one multiprocessor.
  double padding;        ///< What a byte of zeros beyond the edge costs of that.
  double step;           ///< The least time for one step of k.
  double l2;             ///< Bytes from L2, for each multiprocessor of the device.
  double memory;         ///< Likewise from memory.
  double tile;           ///< Between one tile's last product and the next one's first.
  double stores;         ///< Bytes of output from one multiprocessor.
  double transposed;     ///< How much longer a column-major tile takes to store.
  double cluster;        ///< To start and end as a cluster.
  double split;          ///< To combine the sums of a cluster.
  double exchange;       ///< Bytes of sums between the blocks of a cluster.
  double second_kernel;  ///< To add parts.
  double crowding;       ///< The chance that blocks pile up on one multiprocessor while others idle.
};

Rates rates_for(const GemmProblem& problem, const Target& target);

double estimate_microseconds(const GemmProblem& problem, const GemmPlan& plan, const Target& target,
                             const Rates& rates);

}  // namespace tilemint::ops
