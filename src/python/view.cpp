// Tensors in their C form, and DLPack's capsules.
#include <dlpack/dlpack.h>

#include <array>
#include <bit>

#include "python/module.hpp"

namespace tilemint::python {
namespace {

constexpr int max_rank = 8;

struct View {
  PyObject head;
  tilemint_tensor tensor;
  PyObject* capsule;  ///< Keeps a producer's tensor alive, if it came from one.
  std::array<std::int64_t, max_rank> shape;
  std::array<std::int64_t, max_rank> strides;
};

PyTypeObject* view_type = nullptr;

View& as_view(PyObject* object) { return *reinterpret_cast<View*>(object); }
Ref new_view() { return Ref(PyType_GenericAlloc(view_type, 0)); }

void destroy_view(PyObject* self) {
  Py_XDECREF(as_view(self).capsule);
  PyObject_Free(self);
  Py_DECREF(view_type);
}

PyObject* get_address(PyObject* self, void* /*closure*/) { return PyLong_FromVoidPtr(&as_view(self).tensor); }

PyObject* get_dtype(PyObject* self, void* /*closure*/) {
  return Py_BuildValue("ii", as_view(self).tensor.dtype.code, as_view(self).tensor.dtype.bits);
}

PyObject* get_memory(PyObject* self, void* /*closure*/) {
  const tilemint_tensor& tensor = as_view(self).tensor;
  const std::int64_t bytes = dense_bytes(tensor);
  if (bytes < 0) Py_RETURN_NONE;
  const unsigned long long data = reinterpret_cast<std::uintptr_t>(tensor.data) + tensor.byte_offset;
  return Py_BuildValue("KL", data, static_cast<long long>(bytes));
}

bool read_integers(PyObject* sequence, std::span<std::int64_t> to) {
  for (std::size_t i = 0; i < to.size(); ++i) {
    const Ref item(PySequence_GetItem(sequence, static_cast<Py_ssize_t>(i)));
    to[i] = item ? PyLong_AsLongLong(item.get()) : -1;
    if (to[i] == -1 && PyErr_Occurred() != nullptr) return false;
  }
  return true;
}

template <class Managed>
constexpr const char* capsule_name = std::is_same_v<Managed, DLManagedTensor> ? "dltensor" : "dltensor_versioned";

template <class Managed>
Managed* unused_in(PyObject* capsule) {
  if (PyCapsule_IsValid(capsule, capsule_name<Managed>) == 0) return nullptr;
  return static_cast<Managed*>(PyCapsule_GetPointer(capsule, capsule_name<Managed>));
}

/// A consumer renames the capsule, and then calls the deleter itself.
template <class Managed>
PyObject* capsule_of(void* address) {
  PyObject* const capsule = PyCapsule_New(address, capsule_name<Managed>, [](PyObject* own) {
    if (auto* const managed = unused_in<Managed>(own)) managed->deleter(managed);
  });
  if (auto* const managed = static_cast<Managed*>(address); capsule == nullptr) managed->deleter(managed);
  return capsule;
}

}  // namespace

PyObject* make_view_type() {
  static std::array members{PyGetSetDef{"address", get_address, nullptr, nullptr, nullptr},
                            PyGetSetDef{"dtype", get_dtype, nullptr, nullptr, nullptr},
                            PyGetSetDef{"memory", get_memory, nullptr, nullptr, nullptr}, PyGetSetDef{}};
  static std::array slots{PyType_Slot{Py_tp_dealloc, reinterpret_cast<void*>(destroy_view)},
                          PyType_Slot{Py_tp_getset, members.data()}, PyType_Slot{}};
  static PyType_Spec spec{"tilemint._native.View", sizeof(View), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION, slots.data()};
  PyObject* const type = PyType_FromSpec(&spec);
  view_type = reinterpret_cast<PyTypeObject*>(type);
  return type;
}

const tilemint_tensor* view_of(PyObject* object) {
  return Py_TYPE(object) == view_type ? &as_view(object).tensor : nullptr;
}

std::int64_t dense_bytes(const tilemint_tensor& tensor) {
  std::int64_t elements = 1;
  bool is_dense = true;
  for (int d = tensor.ndim - 1; d >= 0; --d) {
    is_dense &= tensor.strides == nullptr || tensor.shape[d] == 1 || tensor.strides[d] == elements;
    if (__builtin_mul_overflow(elements, tensor.shape[d], &elements)) return -1;
  }
  std::int64_t bits = 0;
  const bool fits = !__builtin_mul_overflow(elements, tensor.dtype.bits * tensor.dtype.lanes, &bits);
  return fits && (is_dense || elements == 0) ? bits / 8 : -1;
}

PyObject* describe(PyObject* /*self*/, Arguments arguments) {
  if (!has_count(arguments, 5)) return nullptr;
  const Py_ssize_t rank = PySequence_Size(arguments[3]);
  if (rank < 0) return nullptr;
  if (rank > max_rank) return PyErr_Format(PyExc_ValueError, "a tensor has at most %d dimensions", max_rank);
  Ref made = new_view();
  if (!made) return nullptr;
  View& view = as_view(made.get());
  std::array<std::int64_t, 2> dtype{};
  if (!read_integers(arguments[2], dtype) || !read_integers(arguments[3], std::span(view.shape).first(rank)) ||
      !read_integers(arguments[4], std::span(view.strides).first(rank)))
    return nullptr;
  view.tensor = {PyLong_AsVoidPtr(arguments[0]),
                 {TILEMINT_DEVICE_CUDA, static_cast<std::int32_t>(PyLong_AsLong(arguments[1]))},
                 static_cast<std::int32_t>(rank),
                 {static_cast<std::uint8_t>(dtype[0]), static_cast<std::uint8_t>(dtype[1]), 1},
                 view.shape.data(),
                 view.strides.data(),
                 0};
  return PyErr_Occurred() == nullptr ? made.release() : nullptr;
}

PyObject* borrow(PyObject* /*self*/, Arguments arguments) {
  if (!has_count(arguments, 1)) return nullptr;
  const auto* const legacy = unused_in<DLManagedTensor>(arguments[0]);
  const auto* const versioned = unused_in<DLManagedTensorVersioned>(arguments[0]);
  if (legacy == nullptr && versioned == nullptr) Py_RETURN_NONE;
  const DLPackVersion version = versioned == nullptr ? DLPackVersion{} : versioned->version;
  if (versioned != nullptr && version.major != DLPACK_MAJOR_VERSION)  // the rest may lie elsewhere
    return Py_BuildValue("O(II)ii", Py_None, version.major, version.minor, 0, 0);
  const Ref made = new_view();
  if (!made) return nullptr;
  as_view(made.get()).tensor =
      std::bit_cast<tilemint_tensor>(legacy == nullptr ? versioned->dl_tensor : legacy->dl_tensor);
  as_view(made.get()).capsule = Py_NewRef(arguments[0]);
  const std::uint64_t flags = versioned == nullptr ? 0 : versioned->flags;
  return Py_BuildValue("O(II)ii", made.get(), version.major, version.minor,
                       (flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0 ? 1 : 0,
                       (flags & DLPACK_FLAG_BITMASK_IS_COPIED) != 0 ? 1 : 0);
}

PyObject* to_capsule(PyObject* /*self*/, Arguments arguments) {
  void* const address = has_count(arguments, 2) ? PyLong_AsVoidPtr(arguments[0]) : nullptr;
  if (address == nullptr) return nullptr;
  return arguments[1] == Py_True ? capsule_of<DLManagedTensorVersioned>(address) : capsule_of<DLManagedTensor>(address);
}

}  // namespace tilemint::python
