// The short path of a call: plain PyTorch tensors of one device, with nothing for autograd to record, no tracer, and
// no capture, branch or held memory of tilemint's to tell. Whatever is in any doubt takes the general path, in Python,
// which also words the errors. So the functions here raise nothing unless they say so.
#pragma once

#include <array>

#include "python/module.hpp"

namespace tilemint::python {

class ShortCall {
 public:
  /// Whether the state of this thread, and of the package, allows one.
  [[nodiscard]] bool begin();
  /// A new result of this call's needs no checks.
  [[nodiscard]] bool read(PyObject* tensor, bool is_new, bool is_written, tilemint_tensor& to);
  /// PyTorch's current stream on the tensors' device; null if that does not serve.
  [[nodiscard]] tilemint_stream stream();

  /// Calls queue(), without the GIL, and does what follows a call. False if an exception has been raised.
  template <class Queue>
  [[nodiscard]] bool run(Queue queue) {
    const ShortCall* const outer = set_running(this);
    PyThreadState* const state = PyEval_SaveThread();
    const tilemint_status status = queue();
    PyEval_RestoreThread(state);
    set_running(outer);
    return finish(status);
  }

 private:
  friend PyObject* running_stream(PyObject* self, Arguments arguments);

  static const ShortCall* set_running(const ShortCall* call);
  [[nodiscard]] bool finish(tilemint_status status) const;

  bool tracks_gradients_ = false;
  int device_ = -1;
  void* cuda_stream_ = nullptr;
  tilemint_stream stream_ = nullptr;
  std::array<PyObject*, 8> written_{};
  std::size_t written_count_ = 0;
};

/// A function of the library that the package has opened. It raises if there is none.
void* find_function(const char* name);

}  // namespace tilemint::python
