// Q8_0 weights times float activations, with llama.cpp's arithmetic: both sides in int8, with a scale for
// each 32 values. A panel of weight rows is transposed as it is read, so that each lane is one row. That
// spares the horizontal sums, and needs no second copy of the model.

#include <string.h>

#include "ggml-backend.h"
#include "kernels.h"

#if defined(__AVX512VNNI__)
#define DOT _mm512_dpbusd_epi32
#elif defined(__AVXVNNI__)
#define DOT _mm256_dpbusd_avx_epi32
#endif

#ifdef DOT  // VNNI takes one side unsigned, so the weights are raised by 128
enum { RAISED = 128, VECTORS = 2 };
#else
enum { RAISED = 0, VECTORS = 1 };
#define DOT(sum, w, a)                                                                                       \
    SIMD(add_epi32)(                                                                                         \
        sum,                                                                                                 \
        SIMD(madd_epi16)(SIMD(maddubs_epi16)(SIMD(abs_epi8)(w), SIMD(sign_epi8)(a, w)), SIMD(set1_epi16)(1)) \
    )
#endif

enum {
    BLOCK = 32,
    QUADS = BLOCK / 4,
    PANEL = VECTORS * LANES,  // rows that are multiplied together
    TILE = 6,                 // tokens that are multiplied together
    GROUP = 64,               // the fewest tokens for which a thread transposes a panel of its own
};

typedef struct {
    ggml_fp16_t scale;
    int8_t values[BLOCK];
} stored_block;

typedef struct {
    ints quads[QUADS][VECTORS];
    floats scales[VECTORS];
} panel_block;

typedef struct {
    int32_t quads[QUADS];
    float scale;
    int32_t offset;  // takes RAISED out of the sum again
} token_block;

// The next panel is fetched from memory evenly, over all the steps of work on this one.
typedef struct {
    const char *at;
    int64_t lines;  // of 64 bytes, in each step
    const char *end;
} lookahead;

INLINE void fetch(lookahead *next) {
    for (int64_t i = 0; i < next->lines && next->at < next->end; i++, next->at += 64)
        __builtin_prefetch(next->at, 0, 2);
}

bool can_multiply(const struct ggml_tensor *node) {
    const struct ggml_tensor *weights = node->src[0], *input = node->src[1];
    return weights->type == GGML_TYPE_Q8_0 && ggml_is_matrix(weights) && ggml_is_contiguous(weights) &&
           weights->ne[1] >= PANEL && weights->buffer && ggml_backend_buffer_is_host(weights->buffer) &&
           !weights->extra && input->type == GGML_TYPE_F32 && ggml_is_contiguous(input) &&
           ggml_is_contiguous(node);
}

INLINE void quantize(const float *values, token_block *out) {
    __m256 parts[4], top = _mm256_setzero_ps();
    UNROLLED_FOR (int i = 0; i < 4; i++) {
        parts[i] = _mm256_loadu_ps(values + 8 * i);
        top = _mm256_max_ps(top, _mm256_andnot_ps(_mm256_set1_ps(-0.0f), parts[i]));
    }
    __m128 four = _mm_max_ps(_mm256_castps256_ps128(top), _mm256_extractf128_ps(top, 1));
    four = _mm_max_ps(four, _mm_movehl_ps(four, four));
    const float largest = _mm_max_ss(four, _mm_movehdup_ps(four))[0], factor = largest ? 127 / largest : 0;
    __m256i whole[4];
    UNROLLED_FOR (int i = 0; i < 4; i++) whole[i] = _mm256_cvtps_epi32(parts[i] * factor);
    __m256i bytes =
        _mm256_packs_epi16(_mm256_packs_epi32(whole[0], whole[1]), _mm256_packs_epi32(whole[2], whole[3]));
    bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
    _mm256_storeu_si256((void *)out->quads, bytes);
    const __m256i raised = _mm256_sad_epu8(bytes ^ _mm256_set1_epi8(-128), _mm256_setzero_si256());
    out->offset = RAISED * (128 * BLOCK - (raised[0] + raised[1] + raised[2] + raised[3]));
    out->scale = _cvtsh_ss(_cvtss_sh(largest / 127, 0));
}

// 16 bytes of every fourth row.
INLINE ints every_fourth(const int8_t *at, size_t row_bytes) {
#define ROW(i) _mm_loadu_si128((const void *)(at + 4 * i * row_bytes))
#if LANES == 16
    const ints low = _mm512_inserti32x4(_mm512_castsi128_si512(ROW(0)), ROW(1), 1);
    return _mm512_inserti32x4(_mm512_inserti32x4(low, ROW(2), 2), ROW(3), 3);
#else
    return _mm256_set_m128i(ROW(1), ROW(0));
#endif
}

INLINE void transpose(const stored_block *rows, int64_t blocks, panel_block *panel, lookahead *next) {
    const size_t row_bytes = blocks * sizeof *rows;
    for (int64_t b = 0; b < blocks; b++) {
        fetch(next);
        UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
            const stored_block *first = rows + v * LANES * blocks + b;
            UNROLLED_FOR (int half = 0; half < 2; half++) {
                ints in[4];
                UNROLLED_FOR (int i = 0; i < 4; i++)
                    in[i] = every_fourth(first[i * blocks].values + 16 * half, row_bytes) ^
                            SIMD(set1_epi8)(-RAISED);
                const ints low01 = SIMD(unpacklo_epi32)(in[0], in[1]),
                           low23 = SIMD(unpacklo_epi32)(in[2], in[3]);
                const ints high01 = SIMD(unpackhi_epi32)(in[0], in[1]),
                           high23 = SIMD(unpackhi_epi32)(in[2], in[3]);
                panel[b].quads[4 * half + 0][v] = SIMD(unpacklo_epi64)(low01, low23);
                panel[b].quads[4 * half + 1][v] = SIMD(unpackhi_epi64)(low01, low23);
                panel[b].quads[4 * half + 2][v] = SIMD(unpacklo_epi64)(high01, high23);
                panel[b].quads[4 * half + 3][v] = SIMD(unpackhi_epi64)(high01, high23);
            }
            ggml_fp16_t scales[LANES];
            UNROLLED_FOR (int lane = 0; lane < LANES; lane++) scales[lane] = first[lane * blocks].scale;
            panel[b].scales[v] = FROM_HALVES(scales);
        }
    }
}

// `tile` is [blocks, TILE], and `out` [tokens, rows].
INLINE void multiply_tile(
    const panel_block *panel, const token_block *tile, int64_t blocks, int tokens, float *out, int64_t rows,
    lookahead *next
) {
    floats sums[TILE][VECTORS] = {0};
    for (int64_t b = 0; b < blocks; b++, tile += TILE) {
        fetch(next);
        ints dots[TILE][VECTORS];
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            UNROLLED_FOR (int v = 0; v < VECTORS; v++)
                dots[t][v] = SIMD(set1_epi32)(RAISED ? tile[t].offset : 0);
        UNROLLED_FOR (int q = 0; q < QUADS; q++)
            UNROLLED_FOR (int t = 0; t < tokens; t++)
                UNROLLED_FOR (int v = 0; v < VECTORS; v++) {
                    dots[t][v] = DOT(dots[t][v], panel[b].quads[q][v], SIMD(set1_epi32)(tile[t].quads[q]));
                    __asm__(
                        ""
                        : "+v"(dots[t][v])
                    );  // or the compiler reorders the sums, and runs out of registers
                }
        UNROLLED_FOR (int t = 0; t < tokens; t++)
            UNROLLED_FOR (int v = 0; v < VECTORS; v++)
                sums[t][v] = SIMD(fmadd_ps)(
                    SIMD(cvtepi32_ps)(dots[t][v]), panel[b].scales[v] * tile[t].scale, sums[t][v]
                );
    }
    UNROLLED_FOR (int t = 0; t < tokens; t++)
        UNROLLED_FOR (int v = 0; v < VECTORS; v++) SIMD(storeu_ps)(out + t * rows + v * LANES, sums[t][v]);
}

// Threads form a grid of token groups and rows. Each quantizes its own tokens, so that none waits for
// another.
void multiply(struct ggml_tensor *node, int thread, int threads, void *unused) {
    const struct ggml_tensor *weights = node->src[0], *input = node->src[1];
    const int64_t width = weights->ne[0], blocks = width / BLOCK, rows = weights->ne[1],
                  all = ggml_nrows(input);
    int groups = threads;
    while (groups > 1 && (threads % groups || all / groups < GROUP)) groups--;
    const int group = thread % groups, part = thread / groups, parts = threads / groups;
    const int64_t first = all * group / groups, tokens = all * (group + 1) / groups - first;
    const int64_t panels = (rows + PANEL - 1) / PANEL;
    const int64_t steps = 1 + (tokens + TILE - 1) / TILE,
                  lines = (PANEL * sizeof(stored_block) - 1) / 64 / steps + 1;
    if (!tokens) return;

    token_block *tiles = scratch((tokens + TILE) * blocks * sizeof *tiles);
    panel_block *panel = scratch(blocks * sizeof *panel);
    for (int64_t t = 0; t < tokens; t++) {
        const float *values = (const float *)input->data + (first + t) * width;
        token_block *own = tiles + (t - t % TILE) * blocks + t % TILE;
        for (int64_t b = 0; b < blocks; b++) quantize(values + b * BLOCK, own + b * TILE);
    }
    for (int64_t p = panels * part / parts; p < panels * (part + 1) / parts; p++) {
        const int64_t row = MIN(p * PANEL, rows - PANEL);  // the last may overlap, and writes the same values
        const stored_block *stored = (const stored_block *)weights->data + row * blocks;
        lookahead next = {
            (const char *)(stored + PANEL * blocks), lines, (const char *)(stored + 2 * PANEL * blocks)
        };
        transpose(stored, blocks, panel, &next);
        for (int64_t t = 0; t < tokens; t += TILE) {
            float *out = (float *)node->data + (first + t) * rows + row;
#define CASE(count)                                                                \
    case count:                                                                    \
        multiply_tile(panel, tiles + t * blocks, blocks, count, out, rows, &next); \
        break
            switch (MIN(TILE, tokens - t)) {
                CASE(1);
                CASE(2);
                CASE(3);
                CASE(4);
                CASE(5);
                CASE(6);
            }
        }
    }
    free(tiles);
    free(panel);
}
