#ifndef LIB_KERNEL_CUH
#define LIB_KERNEL_CUH
#include "../config.h"
#include "detail.cuh"
__global__ void k(const float* x, float* y, int n) { y[global_index()] = factor * x[global_index()] + 0.5f; }
#endif
