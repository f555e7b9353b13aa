// Runs axpy.hip on an AMD GPU. The HIP runtime is opened on first use, through this library's
// RUNPATH, so that the library still loads on a machine without ROCm.

#include <dlfcn.h>

#include <map>
#include <mutex>
#include <string>

#include "xla/ffi/api/ffi.h"

// The section and alignment that clang gives device code.
asm(".pushsection .hip_fatbin, \"a\"\n"
    ".balign 4096\n"
    ".hidden rocm_canary_device_code\n"
    "rocm_canary_device_code: .incbin \"" DEVICE_CODE "\"\n"
    ".popsection");
extern "C" __attribute__((visibility("hidden"))) const char rocm_canary_device_code[];

namespace ffi = xla::ffi;

namespace {

using Floats = ffi::Buffer<ffi::F32>;

void* OpenRuntime() {
  for (const char* name : {"libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"}) {
    if (void* runtime = dlopen(name, RTLD_NOW)) return runtime;
  }
  return nullptr;
}

template <typename... Args>
ffi::Error Hip(const std::string& name, Args... args) {
  static void* const runtime = OpenRuntime();
  void* function = runtime ? dlsym(runtime, name.c_str()) : nullptr;
  if (!function) return ffi::Error::Internal("cannot load " + name + " from libamdhip64.so");
  const int status = reinterpret_cast<int (*)(Args...)>(function)(args...);
  if (status == 0) return ffi::Error::Success();
  auto describe = reinterpret_cast<const char* (*)(int)>(dlsym(runtime, "hipGetErrorName"));
  return ffi::Error::Internal(name + " failed: " + describe(status));
}

// A module belongs to the device that was current when it was loaded.
ffi::Error FindKernel(void** kernel) {
  static std::mutex mutex;
  static std::map<int, void*> modules;
  const std::lock_guard<std::mutex> lock(mutex);
  int device = 0;
  if (auto error = Hip("hipGetDevice", &device); error.failure()) return error;
  void*& module = modules[device];
  if (!module) {
    auto error = Hip("hipModuleLoadData", &module, rocm_canary_device_code);
    if (error.failure()) return error;
  }
  return Hip("hipModuleGetFunction", kernel, module, "axpy");
}

ffi::Error Axpy(void* stream, float alpha, Floats x, Floats y, ffi::ResultBuffer<ffi::F32> out) {
  unsigned long size = x.element_count();
  if (size != y.element_count()) return ffi::Error::InvalidArgument("x and y differ in size");
  if (size == 0) return ffi::Error::Success();
  void* kernel = nullptr;
  if (auto error = FindKernel(&kernel); error.failure()) return error;
  unsigned block = 256;
  const unsigned grid = (size + block - 1) / block;
  float* buffers[] = {x.typed_data(), y.typed_data(), out->typed_data()};
  void* arguments[] = {&alpha, &buffers[0], &buffers[1], &buffers[2], &size, &block};
  return Hip("hipModuleLaunchKernel", kernel, grid, 1u, 1u, block, 1u, 1u, 0u, stream, arguments,
             static_cast<void**>(nullptr));
}

}  // namespace

#pragma GCC visibility push(default)

XLA_FFI_DEFINE_HANDLER_SYMBOL(RocmCanaryAxpyHip, Axpy,
                              ffi::Ffi::Bind()
                                  .Ctx<ffi::PlatformStream<void*>>()
                                  .Attr<float>("alpha")
                                  .Arg<Floats>()
                                  .Arg<Floats>()
                                  .Ret<Floats>());

#pragma GCC visibility pop
