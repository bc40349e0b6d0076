// <cstdbool> and <stdbool.h>. C++ needs neither.
#pragma once
