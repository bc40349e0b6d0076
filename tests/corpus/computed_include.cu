// options: -DLIBRARY=lib
// y: 3 * x + 0.5
#define IN(folder) <folder/kernel.cuh>
#include IN(LIBRARY)
