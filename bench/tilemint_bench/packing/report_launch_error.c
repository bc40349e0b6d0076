// The one symbol that the CuTe DSL's compiled kernels take from its large runtime library.
#include <stdio.h>

void TVMFFIErrorSetRaisedFromCStr(const char* kind, const char* message);

void CuteDSLRT_TVMFFISetRaisedCudaError(int code) {
  char message[40];
  snprintf(message, sizeof message, "CUDA error %d", code);
  TVMFFIErrorSetRaisedFromCStr("RuntimeError", message);
}
