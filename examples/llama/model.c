#include "model.h"

#include "formats.h"

#include <inttypes.h>
#include <unistd.h>

enum { LARGEST_SIZE = 1 << 24 };

/* ---- Weights ---- */

static size_t row_bytes(const gguf_tensor *t)
{
    const format *f = find_format(t->type);
    return t->columns / f->block_weights * f->block_elements * tl_dtype_size(f->element);
}

static const gguf_tensor *checked_tensor(gguf *file, const char *name, int64_t rows,
                                         int64_t columns)
{
    gguf_tensor *t = gguf_find_tensor(file, name);
    if (!t)
        die("%s has no tensor %s", file->path, name);
    const format *f = find_format(t->type);
    if (!f)
        die("%s has the type %u; supported are F32, F16, Q8_0, Q5_0, Q4_0, Q4_K and Q6_K", name,
            t->type);
    if (t->rows != (uint64_t)rows || t->columns != (uint64_t)columns)
        die("%s is %" PRIu64 " by %" PRIu64 ", where the settings call for %" PRId64 " by %" PRId64,
            name, t->rows, t->columns, rows, columns);
    if (columns % f->block_weights)
        die("the rows of %s are not whole blocks of %d weights", name, f->block_weights);
    if (t->rows > (file->bytes.length - t->offset) / row_bytes(t))
        die("%s is truncated: %s runs past its end", file->path, name);
    t->is_used = true;
    return t;
}

typedef struct builder {
    tl_context *cx;
    const model *m;
    tl_extent past, tokens, wanted;
    tl_tensor *cosines, *sines;
    int layer;       /* or -1 outside the layers */
    int cache_count; /* so far */
} builder;

/* A matrix in f32. tenlo sees how it follows from the file's bytes, and may keep it in those. */
static tl_tensor *weights(builder *b, const char *role, int64_t rows, int64_t columns,
                          bool *is_quantised)
{
    char name[64];
    if (b->layer < 0)
        snprintf(name, sizeof name, "%s.weight", role);
    else
        snprintf(name, sizeof name, "blk.%d.%s.weight", b->layer, role);
    const gguf_tensor *t = checked_tensor(b->m->file, name, rows, columns);
    const format *f = find_format(t->type);
    tl_shape shape = TL_SHAPE(rows, columns / f->block_weights, f->block_elements);
    tl_tensor *blocks =
        tl_file_constant(b->cx, name, f->element, shape, b->m->file->path, (int64_t)t->offset);
    if (is_quantised)
        *is_quantised = f->block_weights > 1;
    return tl_reshape(b->cx, f->decode(b->cx, blocks), TL_SHAPE(rows, columns));
}

/* ---- The network ---- */

/* What a product takes in. Several products share the rounded form, which is made on demand. */
typedef struct activations {
    tl_tensor *exact, *rounded;
    int64_t width;
} activations;

static tl_tensor *linear(builder *b, activations *x, const char *role, int64_t width)
{
    bool is_quantised;
    tl_tensor *w = weights(b, role, width, x->width, &is_quantised);
    if (is_quantised && !x->rounded)
        x->rounded = round_activations(b->cx, x->exact);
    return tl_matmul(b->cx, is_quantised ? x->rounded : x->exact, tl_transpose(b->cx, w, 0, 1));
}

static activations normalised(builder *b, tl_tensor *x, const char *role)
{
    double epsilon = gguf_number(b->m->file, "llama.attention.layer_norm_rms_epsilon", REQUIRED);
    tl_tensor *gain = tl_squeeze(b->cx, weights(b, role, 1, b->m->width, NULL), 0);
    return (activations){tl_rms_norm(b->cx, x, 1, gain, epsilon), .width = b->m->width};
}

/* Each pair of a head's features turns by an angle that grows with the token's position. */
static void make_angles(builder *b)
{
    tl_context *cx = b->cx;
    int pairs = b->m->head_width / 2;
    double base = gguf_number(b->m->file, "llama.rope.freq_base", 10000);
    tl_tensor *t = tl_index(cx, "t", b->tokens), *pair = tl_index(cx, "pair", pairs);
    tl_tensor *exponent = tl_div(cx, tl_cast(cx, pair, TL_F32), tl_int(cx, -pairs));
    tl_tensor *speeds = tl_compute(cx, TL_LIST(pair), tl_pow(cx, tl_float(cx, base), exponent));
    if (gguf_find_tensor(b->m->file, "rope_freqs.weight"))
        speeds = tl_div(cx, speeds, weights(b, "rope_freqs", 1, pairs, NULL));
    tl_tensor *position = tl_cast(cx, tl_add(cx, tl_extent_value(cx, b->past), t), TL_F32);
    tl_tensor *positions = tl_unsqueeze(cx, tl_compute(cx, TL_LIST(t), position), 1);
    tl_tensor *angles =
        tl_reshape(cx, tl_mul(cx, positions, speeds), TL_SHAPE(b->tokens, 1, pairs, 1));
    b->cosines = tl_cos(cx, angles);
    b->sines = tl_mul(cx, tl_sin(cx, angles),
                      tl_constant(cx, "signs", TL_F32, TL_SHAPE(2), (float[]){-1, 1}));
}

static tl_tensor *rotated(builder *b, tl_tensor *x)
{
    tl_context *cx = b->cx;
    tl_shape shape = TL_SHAPE(b->tokens, tl_dim(cx, x, 1), b->m->head_width / 2, 2);
    tl_tensor *pairs = tl_reshape(cx, x, shape);
    tl_tensor *swapped = tl_slice(cx, pairs, 3, INT64_MAX, INT64_MIN, -1);
    tl_tensor *turned = tl_add(cx, tl_mul(cx, pairs, b->cosines), tl_mul(cx, swapped, b->sines));
    return tl_flatten(cx, turned, 2, 3);
}

/* A cache with the new tokens' keys or values after the past's. Positions are its first axis, so
 * the program sees only the part that is in use, and need not know how much room the host has made.
 */
static tl_tensor *appended(builder *b, const char *role, tl_tensor *fresh)
{
    tl_context *cx = b->cx;
    char name[64];
    snprintf(name, sizeof name, "%s.%d", role, b->layer);
    tl_tensor *past = tl_extent_value(cx, b->past);
    tl_extent length = tl_as_extent(cx, tl_add(cx, past, tl_extent_value(cx, b->tokens)));
    tl_tensor *cache =
        tl_input(cx, name, TL_F32, TL_SHAPE(length, b->m->cache_heads, b->m->head_width));
    tl_tensor *t = tl_index(cx, "t", b->tokens), *h = tl_index(cx, "h", b->m->cache_heads);
    tl_tensor *f = tl_index(cx, "f", b->m->head_width);
    cache = tl_scatter(cx, cache, TL_LIST(t, h, f), TL_LIST(tl_add(cx, past, t), h, f),
                       tl_at(cx, fresh, TL_LIST(t, h, f)));
    tl_output(cx, name, cache);
    tl_set_output_in_place(cx, b->cache_count, 1 + b->cache_count);
    b->cache_count++;
    return cache;
}

static tl_tensor *split_heads(builder *b, activations *x, const char *role, int heads)
{
    tl_tensor *y = linear(b, x, role, (int64_t)heads * b->m->head_width);
    return tl_reshape(b->cx, y, TL_SHAPE(b->tokens, heads, b->m->head_width));
}

static tl_tensor *attention(builder *b, activations x)
{
    tl_context *cx = b->cx;
    const model *m = b->m;
    tl_tensor *q = rotated(b, split_heads(b, &x, "attn_q", m->heads));
    tl_tensor *k = appended(b, "keys", rotated(b, split_heads(b, &x, "attn_k", m->cache_heads)));
    tl_tensor *v = appended(b, "values", split_heads(b, &x, "attn_v", m->cache_heads));
    tl_tensor *y = tl_attention(cx, tl_transpose(cx, q, 0, 1), tl_transpose(cx, k, 0, 1),
                                tl_transpose(cx, v, 0, 1), TL_ATTENTION_OPTIONS(.causal = true));
    activations joined = {tl_flatten(cx, tl_transpose(cx, y, 0, 1), 1, 2),
                          .width = (int64_t)m->heads * m->head_width};
    return linear(b, &joined, "attn_output", m->width);
}

static tl_tensor *feed_forward(builder *b, activations x)
{
    tl_context *cx = b->cx;
    tl_tensor *gate = linear(b, &x, "ffn_gate", b->m->hidden_width);
    tl_tensor *up = linear(b, &x, "ffn_up", b->m->hidden_width);
    activations hidden = {tl_mul(cx, tl_mul(cx, gate, tl_sigmoid(cx, gate)), up),
                          .width = b->m->hidden_width};
    return linear(b, &hidden, "ffn_down", b->m->width);
}

/* The host looks the tokens up in the file, so the table takes no memory. */
static tl_tensor *embedded(builder *b)
{
    const format *f = find_format(b->m->embedding->type);
    tl_shape shape = TL_SHAPE(b->tokens, b->m->width / f->block_weights, f->block_elements);
    tl_tensor *blocks = tl_input(b->cx, "embeddings", f->element, shape);
    return tl_reshape(b->cx, f->decode(b->cx, blocks), TL_SHAPE(b->tokens, b->m->width));
}

static tl_tensor *wanted_rows(builder *b, tl_tensor *x)
{
    tl_context *cx = b->cx;
    tl_tensor *t = tl_index(cx, "t", b->wanted), *f = tl_index(cx, "f", b->m->width);
    tl_tensor *first = tl_sub(cx, tl_extent_value(cx, b->tokens), tl_extent_value(cx, b->wanted));
    return tl_compute(cx, TL_LIST(t, f), tl_at(cx, x, TL_LIST(tl_add(cx, first, t), f)));
}

static void describe(tl_context *cx, const model *m)
{
    builder b = {cx, m, .layer = -1};
    b.past = tl_symbol(cx, "past");
    b.tokens = tl_symbol(cx, "tokens");
    b.wanted = tl_symbol(cx, "wanted");
    make_angles(&b);
    tl_tensor *x = embedded(&b);
    for (b.layer = 0; b.layer < m->layers; b.layer++) {
        x = tl_add(cx, x, attention(&b, normalised(&b, x, "attn_norm")));
        if (b.layer == m->layers - 1) /* nothing after this mixes tokens */
            x = wanted_rows(&b, x);
        x = tl_add(cx, x, feed_forward(&b, normalised(&b, x, "ffn_norm")));
    }
    b.layer = -1;
    activations last = normalised(&b, x, "output_norm");
    const char *role = gguf_find_tensor(m->file, "output.weight") ? "output" : "token_embd";
    tl_output(cx, "logits", linear(&b, &last, role, m->vocabulary));
}

/* ---- The host's side ---- */

static void check(tl_status status)
{
    if (status != TL_OK)
        die("%s", tl_last_error());
}

static int size_setting(const gguf *file, const char *key, int fallback)
{
    return gguf_integer(file, key, 1, LARGEST_SIZE, fallback);
}

model model_open(gguf *file, int vocabulary)
{
    model m = {file, .vocabulary = vocabulary};
    m.context = size_setting(file, "llama.context_length", REQUIRED);
    m.layers = size_setting(file, "llama.block_count", REQUIRED);
    m.width = size_setting(file, "llama.embedding_length", REQUIRED);
    m.hidden_width = size_setting(file, "llama.feed_forward_length", REQUIRED);
    m.heads = size_setting(file, "llama.attention.head_count", REQUIRED);
    m.cache_heads = size_setting(file, "llama.attention.head_count_kv", m.heads);
    m.head_width = size_setting(file, "llama.attention.key_length", m.width / m.heads);
    if (size_setting(file, "llama.rope.dimension_count", m.head_width) != m.head_width ||
        compare_texts(gguf_text(file, "llama.rope.scaling.type", "none"), text_of("none")) != 0 ||
        gguf_number(file, "llama.rope.scale_linear", 1) != 1)
        die("%s has partial or scaled rotary embeddings, which are not supported", file->path);
    m.embedding = checked_tensor(file, "token_embd.weight", vocabulary, m.width);
    m.embedding_row_bytes = row_bytes(m.embedding);
    return m;
}

void model_compile(model *m, size_t capacity, int threads)
{
    tl_context *cx = tl_context_create();
    describe(cx, m);
    /* To pass over a bias, say, would give wrong results. */
    for (size_t i = 0; i < m->file->tensor_count; i++)
        if (!m->file->tensors[i].is_used)
            die("the tensor %.*s is not supported", SHOWN(m->file->tensors[i].name));
    check(tl_compile(cx, TL_OPTIONS(.threads = threads), &m->program));
    tl_context_free(cx);

    size_t caches = 2 * (size_t)m->layers;
    m->inputs = allocate(1 + caches, sizeof(void *));
    m->outputs = allocate(caches + 1, sizeof(void *));
    m->inputs[0] = allocate(LONGEST_RUN, m->embedding_row_bytes);
    for (size_t i = 0; i < caches; i++)
        m->inputs[1 + i] = m->outputs[i] =
            allocate(capacity, sizeof(float) * m->cache_heads * m->head_width);
}

void model_close(model *m)
{
    for (int i = 0; m->inputs && i <= 2 * m->layers; i++)
        free(m->inputs[i]);
    free(m->inputs);
    free(m->outputs);
    tl_program_free(m->program);
}

static void run(model *m, const int *tokens, int count, int past, int wanted, float *logits)
{
    size_t bytes = m->embedding_row_bytes;
    for (int i = 0; i < count; i++)
        if (pread(m->file->descriptor, (char *)m->inputs[0] + i * bytes, bytes,
                  (off_t)(m->embedding->offset + tokens[i] * bytes)) != (ssize_t)bytes)
            die("cannot read an embedding from %s", m->file->path);
    m->outputs[2 * (size_t)m->layers] = logits;
    check(tl_run_with(m->program, (const void *const *)m->inputs, m->outputs,
                      TL_RUN_OPTIONS(.symbols = (int64_t[]){past, count, wanted})));
}

void model_read(model *m, const int *tokens, int count, int past, int wanted, float *logits)
{
    /* The short run goes first, so that the last has all the wanted tokens. */
    for (int done = 0, length; done < count; done += length) {
        length = (count - done - 1) % LONGEST_RUN + 1;
        run(m, tokens + done, length, past + done, done + length == count ? wanted : 0, logits);
    }
}
