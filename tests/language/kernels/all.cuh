#pragma once

#include "examples/kernels/lora.cuh"
#include "examples/kernels/matmul.cuh"
#include "examples/kernels/rotary.cuh"
#include "examples/kernels/row_softmax.cuh"
#include "examples/kernels/scale_add.cuh"
#include "examples/kernels/sink_attention.cuh"
#include "examples/kernels/vector_add.cuh"
#include "tests/language/kernels/edges.cuh"
#include "tests/language/kernels/products.cuh"
#include "tests/language/kernels/streaming.cuh"
