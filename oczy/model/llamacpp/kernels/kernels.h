// What the kernels share: one vector type for AVX-512 and AVX2, and the two operations.
//
// A vector's lanes are separate outputs, and each is summed in one fixed order.
// So a token's result does not depend on its batch, on the threads, or on the vector's width.

#pragma once

#include <immintrin.h>
#include <stdlib.h>

#include "ggml.h"

#ifdef __AVX512VNNI__
#define LANES 16
#define SIMD(name) _mm512_##name
typedef __m512 floats;
typedef __m512i ints;
#define FROM_HALVES(at) _mm512_cvtph_ps(_mm256_loadu_si256((const void *)(at)))
#else
#define LANES 8
#define SIMD(name) _mm256_##name
typedef __m256 floats;
typedef __m256i ints;
#define FROM_HALVES(at) _mm256_cvtph_ps(_mm_loadu_si128((const void *)(at)))
#endif

// A tile's sums stay in registers only if its loops have constant bounds and are unrolled.
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED_FOR _Pragma("GCC unroll 16") for
#define MIN(a, b) ((a) < (b) ? (a) : (b))

static inline void *scratch(size_t bytes) {
    void *memory = aligned_alloc(64, (bytes / 64 + 1) * 64);
    GGML_ASSERT(memory);
    return memory;
}

// ggml's custom operations keep their own parameters at the start of `op_params`.
#define SAVED_PARAMETER(node) ((node)->op_params[GGML_MAX_OP_PARAMS / sizeof(int32_t) - 1])

bool can_multiply(const struct ggml_tensor *node);
void multiply(struct ggml_tensor *node, int thread, int threads, void *);

bool can_attend(const struct ggml_tensor *node);
void attend(struct ggml_tensor *node, int thread, int threads, void *);
