// Calls an operation of the C API, by the table that scripts/generate has written for it.
#include <bit>
#include <cstring>
#include <vector>

#include "python/short_path.hpp"

namespace tilemint::python {
namespace {

/// As Kind in _dispatch.py.
enum class Kind {
  input,
  output,
  flag,
  negated_flag,
  count,
  position,
  integer,
  real,
  real_pointer,
  choice,
  code,
  extras,
  scratch
};

/// And not what a failed conversion gave.
bool is_minus_one(PyObject* value) { return PyLong_CheckExact(value) && PyErr_Occurred() == nullptr; }

struct Slot {
  Kind kind;
  std::size_t offset;
  std::size_t bytes;
  bool takes_none;
  Ref choices;
};

constexpr std::size_t max_slots = 64;
constexpr std::size_t max_tensors = 32;
constexpr std::size_t max_extras = 8;
constexpr std::size_t parameter_words = 12;
constexpr std::size_t option_words = 128;

/// Every parameter of these functions is a pointer or an integer. On the ABIs of Linux, such a function can be given
/// more words than it takes.
using Word = std::uintptr_t;
using Function = tilemint_status (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);

struct Operation {
  Function queue;
  Function prepare;
  std::size_t parameters;  ///< Before the options, with the stream.
  std::size_t option_bytes;
  std::vector<Slot> slots;
  Ref general;
  Ref address_name{PyUnicode_InternFromString("_address")};
};

/// The arguments of one call in their C form: its parameters, and then its struct of options.
class Frame {
 public:
  /// Without a short call, tensors are Views.
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-member-init): fill() writes what is used
  Frame(const Operation& operation, ShortCall* short_call) : operation_(operation), short_call_(short_call) {
    std::fill_n(words_.begin(), parameter_words + operation.option_bytes / sizeof(Word), 0);
    words_[parameter_words] = operation.option_bytes;
    if (operation.option_bytes > 0) words_[operation.parameters] = reinterpret_cast<Word>(&words_[parameter_words]);
  }

  /// False unless each value is exactly of a type that its slot takes. `made` has a bit for each new result.
  bool fill(Arguments values, std::uint64_t made) {
    for (std::size_t i = 0; i < values.size(); ++i) {
      const Slot& slot = operation_.slots[i];
      if (values[i] == Py_None ? !slot.takes_none : !fill(slot, values[i], (made >> i & 1) != 0, reals_[i])) {
        PyErr_Clear();
        return false;
      }
    }
    return true;
  }

  tilemint_status call(tilemint_stream stream, std::size_t* scratch_bytes = nullptr) {
    auto& w = words_;
    w[operation_.parameters + (operation_.option_bytes > 0 ? 1 : 0)] = reinterpret_cast<Word>(scratch_bytes);
    const Function function = scratch_bytes == nullptr ? operation_.queue : operation_.prepare;
    return function(reinterpret_cast<Word>(stream), w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10], w[11]);
  }

 private:
  /// Little-endian, so a member of 32 bits gets the low half.
  template <class T>
  bool put(const Slot& slot, T value, std::size_t word = 0) {
    static_assert(sizeof(T) == sizeof(Word));  // NOLINT(bugprone-sizeof-expression): it may be a pointer
    std::memcpy(reinterpret_cast<char*>(words_.data()) + slot.offset + word * sizeof(Word), &value, slot.bytes);
    return true;
  }

  const tilemint_tensor* tensor_of(PyObject* value, bool is_new, bool is_written) {
    if (short_call_ == nullptr) return view_of(value);
    if (tensor_count_ == max_tensors || !short_call_->read(value, is_new, is_written, tensors_[tensor_count_]))
      return nullptr;
    return &tensors_[tensor_count_++];
  }

  bool read_extra(PyObject* value, tilemint_argument& to) {
    to = {};
    if (PyFloat_CheckExact(value)) {
      to.kind = TILEMINT_ARGUMENT_FLOAT;
      to.value.real = PyFloat_AsDouble(value);
      return true;
    }
    if (PyLong_CheckExact(value)) {
      int overflow = 0;
      to.kind = TILEMINT_ARGUMENT_INT;
      to.value.integer = PyLong_AsLongLongAndOverflow(value, &overflow);
      if (overflow == 0) return true;
      to.kind = TILEMINT_ARGUMENT_UINT;
      to.value.unsigned_integer = PyLong_AsUnsignedLongLong(value);
      return PyErr_Occurred() == nullptr;
    }
    to.kind = TILEMINT_ARGUMENT_TENSOR;
    return (to.value.tensor = tensor_of(value, false, false)) != nullptr;
  }

  bool fill_extras(const Slot& slot, PyObject* values) {
    const auto count = static_cast<std::size_t>(PyTuple_Size(values));
    for (std::size_t i = 0; i < count; ++i) {
      if (count > max_extras || !read_extra(PyTuple_GetItem(values, static_cast<Py_ssize_t>(i)), extras_[i]))
        return false;
    }
    return put(slot, extras_.data()) && put(slot, count, 1);
  }

  bool fill(const Slot& slot, PyObject* value, bool is_new, double& real) {
    switch (slot.kind) {
      case Kind::input:
      case Kind::output: {
        const tilemint_tensor* const tensor = tensor_of(value, is_new, slot.kind == Kind::output);
        return tensor != nullptr && put(slot, tensor);
      }
      case Kind::scratch: {
        const tilemint_tensor* const tensor = tensor_of(value, false, true);
        const std::int64_t bytes = tensor == nullptr ? -1 : dense_bytes(*tensor);
        return bytes >= 0 && put(slot, reinterpret_cast<Word>(tensor->data) + tensor->byte_offset) &&
               put(slot, bytes, 1);
      }
      case Kind::flag:
      case Kind::negated_flag:
        return PyBool_Check(value) && put(slot, Word{(value == Py_True) == (slot.kind == Kind::flag)});
      case Kind::count: {
        const long long count = PyLong_CheckExact(value) ? PyLong_AsLongLong(value) : 0;
        return count > 0 && put(slot, count);
      }
      case Kind::position:
      case Kind::integer: {
        const long long position = PyLong_CheckExact(value) ? PyLong_AsLongLong(value) : -1;
        real = std::bit_cast<double>(position);  // which is only room for it
        return (position >= 0 || (slot.kind == Kind::integer && (position != -1 || is_minus_one(value)))) &&
               put(slot, &real);
      }
      case Kind::real:
      case Kind::real_pointer:
        if (!PyFloat_CheckExact(value) && !PyLong_CheckExact(value)) return false;
        real = PyFloat_AsDouble(value);
        return (real != -1 || PyErr_Occurred() == nullptr) &&
               (slot.kind == Kind::real ? put(slot, real) : put(slot, &real));
      case Kind::choice: {
        PyObject* const position = PyUnicode_CheckExact(value) ? PyDict_GetItem(slot.choices.get(), value) : nullptr;
        return position != nullptr && put(slot, PyLong_AsLongLong(position));
      }
      case Kind::code: {
        const Ref address(PyObject_GetAttr(value, operation_.address_name.get()));
        return address && put(slot, PyLong_AsVoidPtr(address.get()));
      }
      case Kind::extras: return fill_extras(slot, value);
    }
    return false;
  }

  const Operation& operation_;
  ShortCall* short_call_;
  std::array<Word, parameter_words + option_words> words_;
  std::array<double, max_slots> reals_;
  std::array<tilemint_tensor, max_tensors> tensors_;
  std::array<tilemint_argument, max_extras> extras_;
  std::size_t tensor_count_ = 0;
};

Operation* operation_in(PyObject* capsule) { return static_cast<Operation*>(PyCapsule_GetPointer(capsule, nullptr)); }

PyObject* run(PyObject* self, Arguments arguments) {
  const Operation& operation = *operation_in(self);
  if (!has_count(arguments, 1 + operation.slots.size())) return nullptr;
  if (ShortCall short_call; short_call.begin()) {
    Frame frame(operation, &short_call);
    const bool is_plain = frame.fill(arguments.subspan(1), PyLong_AsUnsignedLongLongMask(arguments[0]));
    if (tilemint_stream stream = is_plain ? short_call.stream() : nullptr)
      return short_call.run([&] { return frame.call(stream); }) ? Py_NewRef(Py_None) : nullptr;
  }
  const Ref all(PyTuple_New(static_cast<Py_ssize_t>(arguments.size())));
  for (std::size_t i = 0; all && i < arguments.size(); ++i)
    PyTuple_SetItem(all.get(), static_cast<Py_ssize_t>(i), Py_NewRef(arguments[i]));
  return all ? PyObject_Call(operation.general.get(), all.get(), nullptr) : nullptr;
}

PyObject* invoke(PyObject* self, Arguments arguments) {
  const Operation& operation = *operation_in(self);
  if (!has_count(arguments, 2 + operation.slots.size())) return nullptr;
  auto* const stream = static_cast<tilemint_stream>(PyLong_AsVoidPtr(arguments[0]));
  if (PyErr_Occurred() != nullptr) return nullptr;
  Frame frame(operation, nullptr);
  if (!frame.fill(arguments.subspan(2), 0)) return PyErr_Format(PyExc_TypeError, "an argument is not in its C form");
  std::size_t bytes = 0;
  PyThreadState* const state = PyEval_SaveThread();
  const tilemint_status status = frame.call(stream, arguments[1] == Py_True ? &bytes : nullptr);
  PyEval_RestoreThread(state);
  return Py_BuildValue("iK", static_cast<int>(status), static_cast<unsigned long long>(bytes));
}

bool read_slots(PyObject* list, Operation& operation) {
  for (Py_ssize_t i = 0; i < PyList_Size(list); ++i) {
    PyObject* name = nullptr;
    PyObject* choices = nullptr;
    int kind = 0;
    int takes_none = 0;
    Py_ssize_t offset = 0;
    Py_ssize_t bytes = 0;
    if (PyArg_ParseTuple(PyList_GetItem(list, i), "OinnpO", &name, &kind, &offset, &bytes, &takes_none, &choices) == 0)
      return false;
    operation.slots.push_back({static_cast<Kind>(kind), static_cast<std::size_t>(offset),
                               static_cast<std::size_t>(bytes), takes_none != 0, Ref(Py_NewRef(choices))});
  }
  if (operation.slots.size() > max_slots || operation.parameters + 2 > parameter_words ||
      operation.option_bytes > option_words * sizeof(Word))
    PyErr_Format(PyExc_ValueError, "an operation has more parameters or options than a frame holds");
  return PyErr_Occurred() == nullptr;
}

}  // namespace

PyObject* bind(PyObject* /*self*/, Arguments arguments) {
  static std::array methods{method<run>("run"), method<invoke>("invoke")};
  if (!has_count(arguments, 6)) return nullptr;
  const auto function = [&](PyObject* name) {
    const char* const text = PyErr_Occurred() == nullptr ? PyUnicode_AsUTF8AndSize(name, nullptr) : nullptr;
    return reinterpret_cast<Function>(text == nullptr ? nullptr : find_function(text));
  };
  auto operation = std::make_unique<Operation>(Operation{function(arguments[0]),
                                                         function(arguments[1]),
                                                         PyLong_AsSize_t(arguments[2]),
                                                         PyLong_AsSize_t(arguments[3]),
                                                         {},
                                                         Ref(Py_NewRef(arguments[5]))});
  if (PyErr_Occurred() != nullptr || !read_slots(arguments[4], *operation)) return nullptr;
  const Ref capsule(PyCapsule_New(operation.get(), nullptr, [](PyObject* own) { delete operation_in(own); }));
  if (!capsule) return nullptr;
  (void)operation.release();
  return Py_BuildValue("NN", PyCFunction_New(methods.data(), capsule.get()),
                       PyCFunction_New(&methods[1], capsule.get()));
}

}  // namespace tilemint::python
