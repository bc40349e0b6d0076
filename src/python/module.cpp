#include "python/module.hpp"

#include <array>

bool tilemint::python::has_count(Arguments arguments, std::size_t count) {
  if (arguments.size() != count)
    PyErr_Format(PyExc_TypeError, "%zu arguments are needed, not %zu", count, arguments.size());
  return arguments.size() == count;
}

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the name that Python looks for
PyMODINIT_FUNC PyInit__native() {
  using namespace tilemint::python;
  static std::array methods{
      method<describe>("describe"),
      method<borrow>("borrow"),
      method<to_capsule>("to_capsule"),
      method<bind>("bind"),
      method<configure>("configure"),
      method<enable_torch>("enable_torch"),
      method<new_result>("new"),
      method<running_stream>("running_stream"),
      PyMethodDef{},
  };
  static PyModuleDef definition{
      PyModuleDef_HEAD_INIT, "tilemint._native", nullptr, -1, methods.data(), nullptr, nullptr, nullptr, nullptr};
  Ref module(PyModule_Create(&definition));
  PyObject* const view = module ? make_view_type() : nullptr;
  return view == nullptr || PyModule_AddObjectRef(module.get(), "View", view) != 0 ? nullptr : module.release();
}
