// y: 3 * x + 0.5
#include <lib/kernel.cuh>
#include "include/lib/../config.h"
