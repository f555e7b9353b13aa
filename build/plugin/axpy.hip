// Written with the compiler's built-ins, because not every HIP toolchain ships HIP's headers.

extern "C" __attribute__((global)) void axpy(float alpha, const float* x, const float* y, float* out,
                                             unsigned long size, unsigned block) {
  const unsigned long i =
      static_cast<unsigned long>(__builtin_amdgcn_workgroup_id_x()) * block +
      __builtin_amdgcn_workitem_id_x();
  if (i < size) out[i] = alpha * x[i] + y[i];
}
