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
  TILEMINT_ARGUMENT_BYTES = 4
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
} tilemint_launch_options;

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
TILEMINT_API tilemint_status tilemint_kernel_launch(tilemint_kernel kernel, tilemint_stream stream,
                                                    const tilemint_argument* arguments, size_t count,
                                                    const tilemint_launch_options* options);

#ifdef __cplusplus
}
#endif
/* NOLINTEND(modernize-*) */

#endif
