// tilemint._native, on CPython's stable ABI. python/tilemint/_native.pyi says what each of its functions does.
#pragma once

#include <Python.h>

#include <memory>
#include <span>

#include "tilemint/tilemint.h"

namespace tilemint::python {

struct Decref {
  void operator()(PyObject* object) const { Py_DECREF(object); }
};
/// An owned reference. It is null if an exception has been raised.
using Ref = std::unique_ptr<PyObject, Decref>;
using Arguments = std::span<PyObject* const>;

template <class... Objects>
Ref call(PyObject* function, Objects*... arguments) {
  return Ref(PyObject_CallFunctionObjArgs(function, arguments..., nullptr));
}

/// Raises a TypeError unless there are that many.
bool has_count(Arguments arguments, std::size_t count);

/// A function of a method table, from one that takes its arguments as a span.
template <PyObject* (*function)(PyObject*, Arguments)>
PyMethodDef method(const char* name) noexcept {
  const auto entry = +[](PyObject* self, PyObject* const* arguments, Py_ssize_t count) -> PyObject* {
    return function(self, {arguments, static_cast<std::size_t>(count)});
  };
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(entry)), METH_FASTCALL, nullptr};
}

// view.cpp
PyObject* make_view_type();
/// Null unless the object is a View.
const tilemint_tensor* view_of(PyObject* object);
/// The bytes of a contiguous tensor; negative for any other.
std::int64_t dense_bytes(const tilemint_tensor& tensor);
PyObject* describe(PyObject* self, Arguments arguments);
PyObject* borrow(PyObject* self, Arguments arguments);
PyObject* to_capsule(PyObject* self, Arguments arguments);

// operation.cpp
PyObject* bind(PyObject* self, Arguments arguments);

// short_path.cpp
PyObject* configure(PyObject* self, Arguments arguments);
PyObject* enable_torch(PyObject* self, Arguments arguments);
PyObject* new_result(PyObject* self, Arguments arguments);
PyObject* running_stream(PyObject* self, Arguments arguments);

}  // namespace tilemint::python
