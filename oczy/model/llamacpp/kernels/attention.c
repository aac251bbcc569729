// Masked attention over a float16 cache, in float32. Each lane is one query: a token and a head, among the
// heads that share their keys. A tile of queries reads only the cells that one of them may see, which in a
// prefix tree are few.

#include <float.h>
#include <math.h>
#include <string.h>

#include "kernels.h"

enum {
    VECTORS = 3,
    TILE = VECTORS * LANES,  // queries that attend together
    ROWS = LANES / 2,        // of a product, that are summed together
    CHUNK = 32,              // cells that are widened to float32 together
    CELL_LISTS = 5,          // the operand that says, for each slice, which cell each column of the mask is
    HIDDEN = 0xFC00,         // minus infinity in the mask
};

typedef int32_t words __attribute__((vector_size(sizeof(ints))));
typedef floats row[VECTORS];  // one value for each query of a tile

typedef struct {
    const struct ggml_tensor *node;
    int64_t first, queries, sharing;  // query q is head q % sharing of token q / sharing
    int64_t seen;
    int32_t *cells;   // [seen]
    uint64_t *seers;  // for each cell of the cache, a bit for each query that may see it
    float *widened;   // [CHUNK, head size]
    row *scores, *heads;
} tile;

static bool is_cache(const struct ggml_tensor *it) {
    return it->type == GGML_TYPE_F16 && it->nb[0] == sizeof(ggml_fp16_t) && it->ne[0] % 16 == 0 &&
           it->ne[3] == 1;
}

bool can_attend(const struct ggml_tensor *node) {
    const struct ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2], *mask = node->src[3];
    for (int i = 4; i < GGML_MAX_SRC; i++)
        if (node->src[i] && i != CELL_LISTS) return false;  // such as sinks
    const bool alibi = node->op_params[1], soft_cap = node->op_params[2];
    const bool plain_mask =
        mask && mask->op == GGML_OP_NONE && mask->type == GGML_TYPE_F16 && mask->ne[2] == 1;
    return !alibi && !soft_cap && plain_mask && mask->ne[3] == q->ne[3] && q->type == GGML_TYPE_F32 &&
           q->nb[0] == sizeof(float) && is_cache(k) && is_cache(v) && k->ne[2] == v->ne[2] &&
           ggml_is_contiguous(node);
}

// A token's row in the queries or the mask. llama.cpp may cut a batch into slices of equal length.
static const void *of_token(const tile *it, const struct ggml_tensor *tensor, int64_t token) {
    const int64_t length = it->node->src[0]->ne[1];
    return (const char *)tensor->data + token % length * tensor->nb[1] + token / length * tensor->nb[3];
}

static void list_cells(tile *it) {
    const struct ggml_tensor *mask = it->node->src[3], *lists = it->node->src[CELL_LISTS];
    const int64_t columns = mask->ne[0], length = it->node->src[0]->ne[1];
    int64_t end = 0;
    for (int64_t lane = 0; lane < it->queries;) {
        const int64_t token = (it->first + lane) / it->sharing;
        uint64_t own = 0;
        while (lane < it->queries && (it->first + lane) / it->sharing == token) own |= 1ull << lane++;
        const ggml_fp16_t *hidden = of_token(it, mask, token);
        const int32_t *list = lists ? (const int32_t *)lists->data + token / length * columns : NULL;
        for (int64_t column = 0; column < columns; column++) {
            if (hidden[column] == HIDDEN) continue;
            const int64_t cell = list ? list[column] : column;
            while (end <= cell) it->seers[end++] = 0;
            it->seers[cell] |= own;
        }
    }
    it->seen = 0;
    for (int64_t cell = 0; cell < end; cell++)
        if (it->seers[cell]) it->cells[it->seen++] = cell;
}

// A chunk of one head's keys or values. Returns how many there are; the last is repeated to fill ROWS.
static int64_t widen(const tile *it, const struct ggml_tensor *cache, int64_t head, int64_t from) {
    const int64_t count = MIN(CHUNK, it->seen - from), size = cache->ne[0];
    const char *data = (const char *)cache->data + head * cache->nb[2];
    for (int64_t i = 0; i < count || i % ROWS; i++) {
        const ggml_fp16_t *halves =
            (const void *)(data + it->cells[MIN(from + i, it->seen - 1)] * cache->nb[1]);
        const char *ahead = data + it->cells[MIN(from + i + CHUNK, it->seen - 1)] * cache->nb[1];
        for (int64_t d = 0; d < size; d += LANES) {
            __builtin_prefetch(ahead + d * sizeof *halves);
            SIMD(store_ps)(it->widened + i * size + d, FROM_HALVES(halves + d));
        }
    }
    return count;
}

// out[i] += scalars[i * across + j * along] * terms[j], for i < ROWS and each j in order.
INLINE void add_products(
    row *out, const float *scalars, int64_t across, int64_t along, const row *terms, int64_t count,
    int vectors
) {
    row sums[ROWS];
    UNROLLED_FOR (int i = 0; i < ROWS; i++)
        UNROLLED_FOR (int v = 0; v < vectors; v++) sums[i][v] = out[i][v];
    for (int64_t j = 0; j < count; j++)
        UNROLLED_FOR (int i = 0; i < ROWS; i++)
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                sums[i][v] =
                    SIMD(fmadd_ps)(SIMD(set1_ps)(scalars[i * across + j * along]), terms[j][v], sums[i][v]);
    UNROLLED_FOR (int i = 0; i < ROWS; i++)
        UNROLLED_FOR (int v = 0; v < vectors; v++) out[i][v] = sums[i][v];
}

// For x <= 0. Below -60 it is 0, so that a hidden cell adds nothing, and no product is denormal.
INLINE floats exponential(floats x) {
    const floats kept = SIMD(max_ps)(SIMD(set1_ps)(-60), x);
    const ints twos = SIMD(cvtps_epi32)(kept * (float)M_LOG2E);
    const floats rest = SIMD(fmadd_ps)(SIMD(cvtepi32_ps)(twos), SIMD(set1_ps)(-M_LN2), kept);
    floats series = SIMD(set1_ps)(1);
    UNROLLED_FOR (int n = 6; n > 0; n--) series = SIMD(fmadd_ps)(series, rest * (1.0f / n), SIMD(set1_ps)(1));
    return (floats)(SIMD(add_epi32)((ints)series, SIMD(slli_epi32)(twos, 23)) & ~(ints)(x < -60));
}

INLINE void score(const tile *it, int64_t head, int vectors) {
    const struct ggml_tensor *q = it->node->src[0], *keys = it->node->src[1];
    const int64_t size = keys->ne[0];
    words lane_bits;
    UNROLLED_FOR (int lane = 0; lane < LANES; lane++) lane_bits[lane] = 1 << lane;
    float scale;
    memcpy(&scale, &SAVED_PARAMETER(it->node), sizeof scale);
    memset(it->heads, 0, size * sizeof(row));
    for (int64_t lane = 0; lane < it->queries; lane++) {
        const int64_t token = (it->first + lane) / it->sharing, own = (it->first + lane) % it->sharing;
        const float *query =
            (const void *)((const char *)of_token(it, q, token) + (head * it->sharing + own) * q->nb[2]);
        for (int64_t d = 0; d < size; d++) ((float *)it->heads[d])[lane] = query[d] * scale;
    }
    for (int64_t from = 0; from < it->seen; from += CHUNK) {
        row *scores = it->scores + from;
        const int64_t count = widen(it, keys, head, from);
        for (int64_t i = 0; i < CHUNK; i++) {
            const uint64_t seers = i < count ? it->seers[it->cells[from + i]] : 0;
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                scores[i][v] = (floats)(((lane_bits & (int32_t)(seers >> v * LANES)) == 0) &
                                        (words)SIMD(set1_ps)(-INFINITY));
        }
        for (int64_t i = 0; i < count; i += ROWS)
            add_products(scores + i, it->widened + i * size, size, 1, it->heads, size, vectors);
    }
}

// The values, weighted by the softmax of the scores.
INLINE void mix(const tile *it, int64_t head, int vectors) {
    const struct ggml_tensor *node = it->node, *values = node->src[2];
    const int64_t size = values->ne[0];
    row top, total = {0};
    UNROLLED_FOR (int v = 0; v < vectors; v++) top[v] = SIMD(set1_ps)(-FLT_MAX);
    for (int64_t i = 0; i < it->seen; i++)
        UNROLLED_FOR (int v = 0; v < vectors; v++) top[v] = SIMD(max_ps)(top[v], it->scores[i][v]);
    memset(it->heads, 0, size * sizeof(row));
    for (int64_t from = 0; from < it->seen; from += CHUNK) {
        row *weights = it->scores + from;
        const int64_t count = widen(it, values, head, from);
        for (int64_t i = 0; i < count; i++)
            UNROLLED_FOR (int v = 0; v < vectors; v++)
                total[v] += weights[i][v] = exponential(weights[i][v] - top[v]);
        for (int64_t d = 0; d < size; d += ROWS)
            add_products(it->heads + d, it->widened + d, 1, size, weights, count, vectors);
    }
    for (int64_t lane = 0; lane < it->queries; lane++) {
        const int64_t token = (it->first + lane) / it->sharing, own = (it->first + lane) % it->sharing;
        float *out = (float *)node->data + (token * node->ne[1] + head * it->sharing + own) * size;
        const float sum = total[lane / LANES][lane % LANES], share = sum ? 1 / sum : 0;
        for (int64_t d = 0; d < size; d++) out[d] = ((const float *)it->heads[d])[lane] * share;
    }
}

// A piece of work is a tile and a key head. Threads take them in turn, since later tokens see more.
void attend(struct ggml_tensor *node, int thread, int threads, void *unused) {
    const struct ggml_tensor *q = node->src[0], *keys = node->src[1];
    const int64_t cells = keys->ne[1], heads = keys->ne[2], sharing = q->ne[2] / heads,
                  all = q->ne[1] * q->ne[3] * sharing;
    const int64_t size = keys->ne[0] > node->ne[0] ? keys->ne[0] : node->ne[0];
    tile it = {
        .node = node,
        .first = -1,
        .sharing = sharing,
        .cells = scratch(cells * sizeof(int32_t)),
        .seers = scratch(cells * sizeof(uint64_t)),
        .widened = scratch(CHUNK * size * sizeof(float)),
        .scores = scratch((cells + CHUNK) * sizeof(row)),
        .heads = scratch(size * sizeof(row)),
    };
    for (int64_t piece = thread; piece / heads * TILE < all; piece += threads) {
        if (it.first != piece / heads * TILE) {
            it.first = piece / heads * TILE;
            it.queries = MIN(TILE, all - it.first);
            list_cells(&it);
        }
#define CASE(count)                       \
    case count:                           \
        score(&it, piece % heads, count); \
        mix(&it, piece % heads, count);   \
        break
        switch ((it.queries + LANES - 1) / LANES) {
            CASE(1);
            CASE(2);
            CASE(3);
        }
    }
    free(it.cells);
    free(it.seers);
    free(it.widened);
    free(it.scores);
    free(it.heads);
}
