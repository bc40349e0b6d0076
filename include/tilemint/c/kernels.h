/* The user's own kernels. Include tilemint/tilemint.h. */
#ifndef TILEMINT_C_KERNELS_H
#define TILEMINT_C_KERNELS_H

/* NOLINTBEGIN(modernize-*): this is C */
#include "tilemint/c/streams.h"
#include "tilemint/c/tensor.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef struct tilemint_template_s* tilemint_template;
typedef struct tilemint_kernel_s* tilemint_kernel;

typedef struct tilemint_template_options {
  size_t struct_size;
  const char* const* include_folders;
  size_t include_folder_count;
  const char* name; /* what messages call source that is given as a string */
} tilemint_template_options;

/* The value is C++ text, or a type by any of its names: "128", "true", "bf16". */
typedef struct tilemint_template_argument {
  const char* name;
  const char* value;
} tilemint_template_argument;

enum { TILEMINT_LINK_SOURCE = 0, TILEMINT_LINK_LTO_IR = 1, TILEMINT_LINK_PTX = 2 };

typedef struct tilemint_link_input {
  int32_t kind;
  const void* code;
  size_t bytes;
  const char* name; /* for messages; may be null */
} tilemint_link_input;

typedef struct tilemint_kernel_options {
  size_t struct_size;
  const tilemint_link_input* link;
  size_t link_count;
  const char* const* compiler_options;
  size_t compiler_option_count;
  const void* controls;
  size_t controls_bytes;
  int64_t debug;
} tilemint_kernel_options;

enum {
  TILEMINT_ARGUMENT_TENSOR = 0,
  TILEMINT_ARGUMENT_INT = 1,
  TILEMINT_ARGUMENT_UINT = 2,
  TILEMINT_ARGUMENT_FLOAT = 3,
  TILEMINT_ARGUMENT_BYTES = 4,
  TILEMINT_ARGUMENT_ADDRESS = 5 /* for a pointer parameter: of `tensor`, which may be null or not contiguous */
};

typedef struct tilemint_argument {
  int32_t kind;
  uint32_t size; /* of `bytes` */
  union {
    const tilemint_tensor* tensor;
    int64_t integer;
    uint64_t unsigned_integer;
    double real;
    const void* bytes;
  } value;
} tilemint_argument;

typedef struct tilemint_launch_options {
  size_t struct_size;
  uint32_t grid[3]; /* a y or z of 0 counts as 1 */
  uint32_t block[3];
  size_t shared_bytes;
  int64_t split;
  void* scratch;
  size_t scratch_bytes;
  int64_t cooperative;      /* 1 or -1 for yes or no; 0 for yes if the kernel may call grid_group::sync() */
  uint32_t cluster[3];      /* an x of 0 for none */
  int32_t dependent_launch; /* programmatic dependent launch (PDL) */
} tilemint_launch_options;

typedef struct tilemint_occupancy {
  size_t struct_size;
  int64_t block_size;
  int64_t blocks_per_multiprocessor;
  int64_t resident_blocks; /* on all the stream's multiprocessors: the largest cooperative grid */
} tilemint_occupancy;

typedef struct tilemint_kernel_attributes {
  size_t struct_size;
  int64_t registers;
  int64_t local_bytes;
  int64_t constant_bytes;
  int64_t static_shared_bytes;
  int64_t max_shared_bytes; /* dynamic */
  int64_t max_block_size;
  int64_t shared_carveout;
  uint32_t cluster[3]; /* from __cluster_dims__; x is 0 without it */
  int32_t synchronizes_grid;
} tilemint_kernel_attributes;

enum {
  TILEMINT_PARAMETER_TENSOR = 0,
  TILEMINT_PARAMETER_INTEGER = 1,
  TILEMINT_PARAMETER_REAL = 2,
  TILEMINT_PARAMETER_BYTES = 3
};

/* Its pointers are valid until this thread's next call that fills one. */
typedef struct tilemint_binary {
  size_t struct_size;
  const char* kernel;
  const char* target;
  const char* key;
  const char* log;
  const void* cubin;
  size_t cubin_bytes;
  double milliseconds;
  int64_t from_cache;
  int64_t registers;
  int64_t spill_bytes;
  int64_t shared_bytes;
} tilemint_binary;

TILEMINT_API tilemint_status tilemint_template_from_file(const char* path, const tilemint_template_options* options,
                                                         tilemint_template* source);
TILEMINT_API tilemint_status tilemint_template_from_source(const char* text, const tilemint_template_options* options,
                                                           tilemint_template* source);
TILEMINT_API void tilemint_template_destroy(tilemint_template source);
/* The kernel may outlive the template. */
TILEMINT_API tilemint_status tilemint_template_instantiate(tilemint_template source, const char* name,
                                                           const tilemint_template_argument* arguments, size_t count,
                                                           const tilemint_kernel_options* options,
                                                           tilemint_kernel* kernel);

TILEMINT_API void tilemint_kernel_destroy(tilemint_kernel kernel);
/* `target` is such as "sm_90a", or null for device 0. `binary` may be null. */
TILEMINT_API tilemint_status tilemint_kernel_compile(tilemint_kernel kernel, const char* target,
                                                     tilemint_binary* binary);
TILEMINT_API tilemint_status tilemint_kernel_prepare(tilemint_kernel kernel, int32_t device);
TILEMINT_API tilemint_status tilemint_kernel_scratch_bytes(tilemint_kernel kernel, int32_t device,
                                                           const tilemint_argument* arguments, size_t count,
                                                           size_t* bytes);
/* Sets bit i of `mask` if the kernel may write to the memory of its parameter i. It compiles and loads. */
TILEMINT_API tilemint_status tilemint_kernel_get_writable(tilemint_kernel kernel, int32_t device, uint64_t* mask);
/* Gives the number of parameters, and the TILEMINT_PARAMETER_ value of each of the first `capacity`. */
TILEMINT_API tilemint_status tilemint_kernel_get_parameters(tilemint_kernel kernel, int32_t device, int32_t* kinds,
                                                            size_t capacity, size_t* count);
/* A plain CUDA kernel that is given no block gets the size with the highest occupancy. */
TILEMINT_API tilemint_status tilemint_kernel_get_occupancy(tilemint_kernel kernel, tilemint_stream stream,
                                                           const tilemint_launch_options* options,
                                                           tilemint_occupancy* occupancy);
TILEMINT_API tilemint_status tilemint_kernel_get_attributes(tilemint_kernel kernel, int32_t device,
                                                            tilemint_kernel_attributes* attributes);
TILEMINT_API tilemint_status tilemint_kernel_set_shared_carveout(tilemint_kernel kernel, int32_t device,
                                                                 int32_t percent);
/* The address and size of a device variable of the kernel's source, in the stream's context. */
TILEMINT_API tilemint_status tilemint_kernel_find_variable(tilemint_kernel kernel, tilemint_stream stream,
                                                           const char* name, void** data, size_t* bytes);
/* These queue a copy to or from its first bytes, as tilemint_copy_bytes does. */
TILEMINT_API tilemint_status tilemint_kernel_set_variable(tilemint_kernel kernel, tilemint_stream stream,
                                                          const char* name, const void* from, size_t bytes);
TILEMINT_API tilemint_status tilemint_kernel_get_variable(tilemint_kernel kernel, tilemint_stream stream,
                                                          const char* name, void* to, size_t bytes);
TILEMINT_API tilemint_status tilemint_kernel_launch(tilemint_kernel kernel, tilemint_stream stream,
                                                    const tilemint_argument* arguments, size_t count,
                                                    const tilemint_launch_options* options);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
