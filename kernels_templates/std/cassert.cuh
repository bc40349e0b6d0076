// <cassert> and <assert.h>. NVRTC defines assert itself.
#pragma once

#ifdef NDEBUG
#undef assert
#define assert(...) ((void)0)
#endif
