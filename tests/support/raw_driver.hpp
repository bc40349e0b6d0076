// Calls the driver as a host program would, past the library.
#pragma once

#include <cuda.h>
#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace test {

template <class Function>
auto driver_function(const char* symbol) {
  auto* const function = reinterpret_cast<Function*>(dlsym(dlopen("libcuda.so.1", RTLD_LAZY), symbol));
  return [=](auto... arguments) {
    const CUresult result = function(arguments...);
    if (result != CUDA_SUCCESS) throw std::runtime_error(std::string(symbol) + " gave " + std::to_string(result));
  };
}

}  // namespace test

#define DRIVER_SYMBOL(name) #name
/// A function that throws unless the call succeeds.
#define DRIVER(name) test::driver_function<decltype(name)>(DRIVER_SYMBOL(name))
