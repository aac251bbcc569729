// Puts the kernels into llama.cpp's graph. Its evaluation callback is shown each node before that is
// computed, and a node that a kernel can take is turned into a custom operation. All others stay llama.cpp's.

#include <string.h>

#include "ggml-backend.h"
#include "gguf.h"
#include "kernels.h"

#define EXPORTED __attribute__((visibility("default")))

static struct ggml_tensor multiplying, attending;  // only for their `op_params`, whose layout is ggml's own

__attribute__((constructor)) static void describe_operations(void) {
    struct ggml_context *context =
        ggml_init((struct ggml_init_params){2 * ggml_tensor_overhead(), NULL, true});
    multiplying =
        *ggml_custom_4d(context, GGML_TYPE_F32, 1, 1, 1, 1, NULL, 0, multiply, GGML_N_TASKS_MAX, NULL);
    attending = *ggml_custom_4d(context, GGML_TYPE_F32, 1, 1, 1, 1, NULL, 0, attend, GGML_N_TASKS_MAX, NULL);
    ggml_free(context);
}

static void replace(struct ggml_tensor *node, const struct ggml_tensor *operation) {
    const int32_t first = node->op_params[0];  // attention's scale
    memcpy(node->op_params, operation->op_params, sizeof node->op_params);
    SAVED_PARAMETER(node) = first;
    node->op = operation->op;
}

static void take_over(struct ggml_tensor *node) {
    if (node->op == GGML_OP_MUL_MAT && can_multiply(node)) replace(node, &multiplying);
    if (node->op == GGML_OP_FLASH_ATTN_EXT && can_attend(node)) replace(node, &attending);
}

// `reader` is the callback that copies hidden states out. It is Python, so it is only shown the blocks'
// outputs.
EXPORTED bool oczy_on_tensor(struct ggml_tensor *node, bool asking, void *reader) {
    if (asking) take_over(node);
    return !strncmp(node->name, "l_out-", 6) &&
           ((ggml_backend_sched_eval_callback)reader)(node, asking, NULL);
}

// Whether a GGUF file has quantized tensors, and all of them are Q8_0.
EXPORTED int oczy_is_q8_0(const char *path) {
    struct gguf_context *file = gguf_init_from_file(path, (struct gguf_init_params){true, NULL});
    int64_t quantized = 0, q8_0 = 0;
    for (int64_t i = 0; file && i < gguf_get_n_tensors(file); i++) {
        quantized += ggml_is_quantized(gguf_get_tensor_type(file, i));
        q8_0 += gguf_get_tensor_type(file, i) == GGML_TYPE_Q8_0;
    }
    gguf_free(file);
    return q8_0 && q8_0 == quantized;
}
