// Real bugs, on purpose. Each is exported, so that a native stack can name it.

#include <unistd.h>

#include <cstdlib>

#define FAULT extern "C" __attribute__((visibility("default"), noinline))

// glibc notices, and aborts.
FAULT int RocmCanaryDoubleFree() {
  void* volatile block = std::malloc(32);
  std::free(block);
  std::free(block);
  return 0;
}

FAULT int RocmCanaryReadUnmapped() {
  const int* volatile address = reinterpret_cast<const int*>(16);
  return *address;
}

FAULT int RocmCanaryWaitForever() {
  for (;;) pause();
}

// The stray write lands in the allocator's padding, where only a sanitizer sees it.
FAULT int RocmCanaryOverflowHeap() {
  volatile size_t size = 17;
  volatile char* block = static_cast<char*>(std::malloc(size));
  for (size_t i = 0; i <= size; ++i) block[i] = 1;
  const int first = block[0];
  std::free(const_cast<char*>(block));
  return first;
}
