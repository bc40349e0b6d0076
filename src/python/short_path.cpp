#include "python/short_path.hpp"

#include <dlfcn.h>
#include <dlpack/dlpack.h>

#include <algorithm>
#include <bit>
#include <utility>

namespace tilemint::python {
namespace {

// These references are never dropped, so that a call on another thread cannot lose one.

/// What the package has handed over; see configure() in _native.pyi.
struct Package {
  void* library;
  decltype(&tilemint_stream_borrow) borrow_stream;
  decltype(&tilemint_stream_rebind) rebind_stream;
  decltype(&tilemint_stream_destroy) destroy_stream;
  decltype(&tilemint_stream_is_capturing) is_capturing;
  PyObject *must_be_empty, *exporting_streams, *deferred, *check, *serve_this_thread, *general_new;
} package;

/// See Torch in _frameworks.py.
struct Torch {
  const DLPackExchangeAPI* exchange;
  PyObject *types, *dtypes, *dtype_class, *is_neg, *is_grad_enabled, *must_be_false, *forward_ad, *increment_version,
      *current_device, *empty_strided;
  PyObject *requires_grad_name, *dtype_name, *level_name;
  unsigned long type_codes;  ///< A bit for each of DLPack's that the library takes.
} torch;

struct ThisThread {
  ThisThread() = default;
  ThisThread(const ThisThread&) = delete;
  ThisThread& operator=(const ThisThread&) = delete;
  ~ThisThread() {
    if (stream != nullptr) package.destroy_stream(std::exchange(stream, nullptr));
  }

  tilemint_stream stream = nullptr;  ///< Each call binds it anew. The library copies it before it runs any callback.
  int default_stream_of = -1;        ///< The device, while it is bound to the default stream.
  const ShortCall* running = nullptr;
};

thread_local ThisThread this_thread;

/// Reads attributes of an object into lasting references.
bool read_attributes(PyObject* from, std::initializer_list<std::pair<const char*, PyObject**>> wanted) {
  return std::ranges::all_of(
      wanted, [&](const auto& one) { return (*one.second = PyObject_GetAttrString(from, one.first)) != nullptr; });
}

template <class Function>
bool find(const char* name, Function& function) {
  return (function = reinterpret_cast<Function>(find_function(name))) != nullptr;
}

bool fail_quietly() {
  PyErr_Clear();
  return false;
}

/// For an answer that may have raised.
bool is_false(const Ref& answer) { return (answer && PyObject_IsTrue(answer.get()) == 0) || fail_quietly(); }

template <class Predicate>
bool all_items(PyObject* tuple, Predicate holds) {
  for (Py_ssize_t i = PyTuple_Size(tuple); i-- > 0;) {
    if (!holds(PyTuple_GetItem(tuple, i))) return false;
  }
  return true;
}

bool package_is_plain() {
  return torch.exchange != nullptr &&
         all_items(package.must_be_empty, [](PyObject* container) { return PyObject_Size(container) == 0; });
}

bool read_plain(PyObject* tensor, DLTensor& to) {
  auto* const type = reinterpret_cast<PyObject*>(Py_TYPE(tensor));
  if (all_items(torch.types, [&](PyObject* plain) { return plain != type; })) return false;
  if (torch.exchange->dltensor_from_py_object_no_sync(tensor, &to) != 0) return fail_quietly();
  return to.device.device_type == kDLCUDA && to.data != nullptr && to.ndim <= 8 && to.dtype.code < 32 &&
         (torch.type_codes >> to.dtype.code & 1) != 0;
}

Ref tuple_of(std::span<const std::int64_t> numbers) {
  Ref tuple(PyTuple_New(static_cast<Py_ssize_t>(numbers.size())));
  for (std::size_t i = 0; tuple && i < numbers.size(); ++i) {
    PyObject* const number = PyLong_FromLongLong(numbers[i]);
    if (number == nullptr || PyTuple_SetItem(tuple.get(), static_cast<Py_ssize_t>(i), number) != 0) return nullptr;
  }
  return tuple;
}

/// Through the allocator that Inductor's code calls, which skips the dispatcher. It knows only the current device.
/// Null, with or without an exception, if the general path is to make it.
Ref new_plain_result(PyObject* like, PyObject* shape, PyObject* dtype) {
  DLTensor model;
  if (!package_is_plain() || !read_plain(like, model)) return nullptr;
  const Ref device = call(torch.current_device);
  if (!device || PyLong_AsLong(device.get()) != model.device.device_id) return nullptr;

  const Py_ssize_t rank = shape == Py_None ? model.ndim : PyTuple_Check(shape) ? PyTuple_Size(shape) : -1;
  if (rank < 0 || rank > 8) return nullptr;
  std::array<std::int64_t, 8> extents{};
  std::array<std::int64_t, 8> strides{};
  std::int64_t elements = 1;
  for (Py_ssize_t d = rank; d-- > 0;) {
    PyObject* const given = shape == Py_None ? nullptr : PyTuple_GetItem(shape, d);
    extents[d] = given == nullptr ? model.shape[d] : PyLong_CheckExact(given) ? PyLong_AsLongLong(given) : -1;
    strides[d] = elements;
    if (extents[d] < 1 || __builtin_mul_overflow(elements, extents[d], &elements)) return nullptr;
  }
  const Ref own_type(dtype == Py_None ? PyObject_GetAttr(like, torch.dtype_name) : nullptr);
  PyObject* const type = dtype == Py_None              ? own_type.get()
                         : PyUnicode_CheckExact(dtype) ? PyDict_GetItem(torch.dtypes, dtype)
                                                       : dtype;
  if (type == nullptr || reinterpret_cast<PyObject*>(Py_TYPE(type)) != torch.dtype_class) return nullptr;
  const Ref sizes = tuple_of(std::span(extents).first(rank));
  const Ref steps = tuple_of(std::span(strides).first(rank));
  return sizes && steps ? call(torch.empty_strided, sizes.get(), steps.get(), type) : nullptr;
}

}  // namespace

void* find_function(const char* name) {
  void* const function = ::dlsym(package.library, name);
  if (function == nullptr)
    PyErr_Format(PyExc_ImportError, "tilemint's library has no %s; it is older than the package", name);
  return function;
}

PyObject* configure(PyObject* /*self*/, Arguments arguments) {
  if (!has_count(arguments, 2)) return nullptr;
  package.library = PyLong_AsVoidPtr(arguments[0]);
  const bool is_whole = package.library != nullptr && find("tilemint_stream_borrow", package.borrow_stream) &&
                        find("tilemint_stream_rebind", package.rebind_stream) &&
                        find("tilemint_stream_destroy", package.destroy_stream) &&
                        find("tilemint_stream_is_capturing", package.is_capturing) &&
                        read_attributes(arguments[1], {{"must_be_empty", &package.must_be_empty},
                                                       {"exporting_streams", &package.exporting_streams},
                                                       {"deferred", &package.deferred},
                                                       {"check", &package.check},
                                                       {"serve_this_thread", &package.serve_this_thread},
                                                       {"general_new", &package.general_new}});
  return is_whole ? Py_NewRef(Py_None) : nullptr;
}

PyObject* enable_torch(PyObject* /*self*/, Arguments arguments) {
  Torch given{};
  PyObject* capsule = nullptr;
  PyObject* codes = nullptr;
  if (!has_count(arguments, 1) || !read_attributes(arguments[0], {{"exchange", &capsule},
                                                                  {"type_codes", &codes},
                                                                  {"types", &given.types},
                                                                  {"dtypes", &given.dtypes},
                                                                  {"dtype_class", &given.dtype_class},
                                                                  {"is_neg", &given.is_neg},
                                                                  {"is_grad_enabled", &given.is_grad_enabled},
                                                                  {"must_be_false", &given.must_be_false},
                                                                  {"forward_ad", &given.forward_ad},
                                                                  {"increment_version", &given.increment_version},
                                                                  {"current_device", &given.current_device},
                                                                  {"empty_strided", &given.empty_strided}}))
    return nullptr;
  given.type_codes = PyLong_AsUnsignedLong(codes);
  given.requires_grad_name = PyUnicode_InternFromString("requires_grad");
  given.dtype_name = PyUnicode_InternFromString("dtype");
  given.level_name = PyUnicode_InternFromString("_current_level");
  if (PyErr_Occurred() != nullptr) return nullptr;
  constexpr const char* name = "dlpack_exchange_api";
  if (PyCapsule_IsValid(capsule, name) == 0) Py_RETURN_FALSE;
  given.exchange = static_cast<const DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule, name));
  if (given.exchange->header.version.major != DLPACK_MAJOR_VERSION ||
      given.exchange->dltensor_from_py_object_no_sync == nullptr)
    Py_RETURN_FALSE;
  torch = given;
  Py_RETURN_TRUE;
}

PyObject* new_result(PyObject* /*self*/, Arguments arguments) {
  if (!has_count(arguments, 4)) return nullptr;
  if (Ref result = new_plain_result(arguments[0], arguments[2], arguments[3])) return result.release();
  if (PyErr_Occurred() != nullptr && PyErr_ExceptionMatches(PyExc_Exception) == 0) return nullptr;
  PyErr_Clear();
  return call(package.general_new, arguments[0], arguments[1], arguments[2], arguments[3]).release();
}

PyObject* running_stream(PyObject* /*self*/, Arguments /*arguments*/) {
  const ShortCall* const running = this_thread.running;
  std::int32_t is_capturing = 0;
  if (running == nullptr ||
      (running->cuda_stream_ != nullptr && package.is_capturing(running->stream_, &is_capturing) != TILEMINT_OK) ||
      is_capturing != 0)
    Py_RETURN_NONE;
  return PyLong_FromVoidPtr(running->cuda_stream_);
}

bool ShortCall::begin() {
  // A call from a callback of another would bind this thread's stream anew.
  if (!package_is_plain() || this_thread.running != nullptr) return false;
  if (!all_items(torch.must_be_false, [](PyObject* question) { return is_false(call(question)); })) return false;
  const Ref level(PyObject_GetAttr(torch.forward_ad, torch.level_name));
  if (!level || PyLong_AsLong(level.get()) >= 0) return fail_quietly();
  tracks_gradients_ = !is_false(call(torch.is_grad_enabled));
  return true;
}

bool ShortCall::read(PyObject* tensor, bool is_new, bool is_written, tilemint_tensor& to) {
  DLTensor described;
  if (!read_plain(tensor, described) || (device_ >= 0 && described.device.device_id != device_)) return false;
  device_ = described.device.device_id;
  to = std::bit_cast<tilemint_tensor>(described);
  if (is_new) return true;
  if (is_written) {
    if (written_count_ == written_.size()) return false;
    written_[written_count_++] = tensor;
  }
  return is_false(call(torch.is_neg, tensor)) &&
         (!tracks_gradients_ || is_false(Ref(PyObject_GetAttr(tensor, torch.requires_grad_name))));
}

tilemint_stream ShortCall::stream() {
  if (device_ < 0 || torch.exchange->current_work_stream(kDLCUDA, device_, &cuda_stream_) != 0)
    return fail_quietly(), nullptr;
  // Any of the tensors may be an exported Buffer that is freed on another stream.
  if (const Py_ssize_t exporting = PySet_Size(package.exporting_streams); exporting > 0) {
    const Ref handle(PyLong_FromVoidPtr(cuda_stream_));
    if (exporting > 1 || !handle || PySet_Contains(package.exporting_streams, handle.get()) != 1)
      return fail_quietly(), nullptr;
  }
  ThisThread& own = this_thread;
  if (own.stream == nullptr &&
      (!call(package.serve_this_thread) || package.borrow_stream(device_, cuda_stream_, &own.stream) != TILEMINT_OK))
    return fail_quietly(), nullptr;
  // Any handle but 0 may by now stand for a new stream, of another partition.
  if (cuda_stream_ != nullptr || own.default_stream_of != device_) {
    own.default_stream_of = -1;
    if (package.rebind_stream(own.stream, device_, cuda_stream_) != TILEMINT_OK) return nullptr;
    if (cuda_stream_ == nullptr) own.default_stream_of = device_;
  }
  return stream_ = own.stream;
}

const ShortCall* ShortCall::set_running(const ShortCall* call) { return std::exchange(this_thread.running, call); }

bool ShortCall::finish(tilemint_status status) const {
  for (PyObject* const tensor : std::span(written_).first(status == TILEMINT_OK ? written_count_ : 0)) {
    const Ref alone(PyTuple_Pack(1, tensor));
    if (!alone || !call(torch.increment_version, alone.get())) return false;
  }
  if (status == TILEMINT_OK && PyDict_Size(package.deferred) == 0) return true;
  const Ref code(PyLong_FromLong(status));
  return code && call(package.check, code.get());
}

}  // namespace tilemint::python
