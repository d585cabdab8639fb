/* write_cases FOLDER < TEXT: writes ONNX cases from a short text form. It encodes protobuf itself,
 * so the tests also hold the importer's schema to ONNX's field numbers.
 *
 *     case NAME [OPSET]           starts FOLDER/NAME; the default opset is 18
 *     input x f32[n=2,3] VALUES   n is a named dimension, and ?=2 an unnamed one
 *     input x ?f32[2] VALUES      the port has no shape, or with ?? no type at all; outputs too
 *     const w f32[3] VALUES       an initializer, in raw_data
 *     typed w f32[3] VALUES       the same in a typed field, and listed as an input too
 *     external w f32[3] FILE offset=8 length=12        the same in another file
 *     y,z = Op x - w @name axis=1 alpha=0.5 pads=[1,1] mode=edge value=f32[1] VALUES
 *     y = Constant sparse_value=[2,3]:i64[2]:f32[2] INDICES / VALUES
 *     function F a,b y k=2        up to "end", the body of local:F; k=$k passes an attribute on
 *     sequence s                  an input that is a sequence, and has no data
 *     branch B y,z                up to "end", a graph, which then_branch={B} uses, once
 *     branch B y,z a,b            the same with inputs, as the body of a loop has
 *     output y f32[2,3] VALUES    with a bare type, the test takes the interpreter's output
 *     refused TEXT                the import must fail with a message that holds TEXT
 *
 * "-" leaves out an optional input or output, and # starts a comment. VALUES are numbers (bit
 * patterns for floats below 32 bits), or ~N for random ones: floats within N of zero, integers
 * below N. */
#include <ctype.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

enum { VARINT = 0, BYTES = 2, FIXED32 = 5 };
enum {
    FLOAT = 1,
    DOUBLE = 11,
    UINT4 = 21,
    INT4 = 22,
    FLOAT4 = 23,
    MOST_AXES = 20,
    PATH_CAPACITY = 4096
};

static _Noreturn void die(const char *problem, const char *text)
{
    fprintf(stderr, "write_cases: %s: %s\n", problem, text);
    exit(1);
}

/* ---- Protobuf ---- */

typedef struct message {
    char *at;
    size_t size;
} message;

static void put(message *m, const void *bytes, size_t size)
{
    char *grown = realloc(m->at, m->size + size + 1);
    if (!grown)
        die("out of memory", "a message");
    if (size)
        memcpy(grown + m->size, bytes, size);
    *m = (message){grown, m->size + size};
}

static void put_varint(message *m, uint64_t value)
{
    do {
        put(m, &(uint8_t){(value & 127) | (value > 127) << 7}, 1);
    } while (value >>= 7);
}

static void put_int(message *m, int field, int64_t value)
{
    put_varint(m, field << 3 | VARINT);
    put_varint(m, value);
}

static void put_float(message *m, int field, const char *text)
{
    put_varint(m, field << 3 | FIXED32);
    put(m, &(float){strtof(text, NULL)}, sizeof(float));
}

static void put_bytes(message *m, int field, const void *bytes, size_t size)
{
    put_varint(m, field << 3 | BYTES);
    put_varint(m, size);
    put(m, bytes, size);
}

static void put_string(message *m, int field, const char *text)
{
    put_bytes(m, field, text, strlen(text));
}

/* Frees the inner message. */
static void put_message(message *m, int field, message inner)
{
    put_bytes(m, field, inner.at, inner.size);
    free(inner.at);
}

/* ---- Tensors ---- */

typedef struct element_type {
    const char *name;
    int code, width, typed_field;
} element_type;

static const element_type types[] = {
    {"f32", FLOAT, 4, 4}, {"u8", 2, 1, 5},        {"i8", 3, 1, 5},        {"u16", 4, 2, 5},
    {"i16", 5, 2, 5},     {"i32", 6, 4, 5},       {"i64", 7, 8, 7},       {"string", 8, 1, 6},
    {"bool", 9, 1, 5},    {"f16", 10, 2, 5},      {"u32", 12, 4, 11},     {"u64", 13, 8, 11},
    {"bf16", 16, 2, 5},   {"f64", DOUBLE, 8, 10}, {"f8e4m3fn", 17, 1, 5}, {"f8e5m2", 19, 1, 5},
    {"u4", UINT4, 1, 5},  {"i4", INT4, 1, 5},     {"f4", FLOAT4, 1, 5},   {"e8m0", 24, 1, 5},
    {"f6e2m3", 27, 1, 5},
};

typedef struct tensor_type {
    const element_type *element;
    int rank; /* -1 for a bare type */
    int64_t dims[MOST_AXES];
    const char *names[MOST_AXES];
} tensor_type;

static char *next_word(char **line)
{
    *line += strspn(*line, " \n");
    return **line ? strtok_r(*line, " \n", line) : NULL;
}

static char *need_word(char **line)
{
    char *word = next_word(line);
    if (!word)
        die("a line ends early", *line);
    return word;
}

static tensor_type parse_type(char *text)
{
    tensor_type type = {.rank = strchr(text, '[') ? 0 : -1};
    const char *name = strsep(&text, "[");
    for (size_t i = 0; i < sizeof types / sizeof *types; i++)
        if (strcmp(types[i].name, name) == 0)
            type.element = &types[i];
    if (!type.element)
        die("unknown type", name);
    for (char *dim; type.rank < MOST_AXES && (dim = strsep(&text, ",]")) && *dim; type.rank++) {
        if (strchr(dim, '='))
            type.names[type.rank] = strsep(&dim, "=");
        type.dims[type.rank] = strtoll(dim, NULL, 10);
    }
    return type;
}

static uint64_t bits_of(const element_type *element, const char *word, unsigned short *state)
{
    bool random = *word == '~';
    double number = strtod(word + random, NULL), chance = erand48(state);
    if (element->code != FLOAT && element->code != DOUBLE)
        return random ? (uint64_t)(chance * number) : strtoull(word, NULL, 0);
    union {
        uint64_t bits;
        double wide;
        float single;
    } value = {0};
    if (random)
        number *= 2 * chance - 1;
    if (element->code == FLOAT)
        value.single = (float)number;
    else
        value.wide = number;
    return value.bits;
}

static message start_tensor(const char *name, const tensor_type *type)
{
    message tensor = {0};
    for (int d = 0; d < type->rank; d++)
        put_int(&tensor, 1, type->dims[d]);
    put_int(&tensor, 2, type->element->code);
    put_string(&tensor, 8, name);
    return tensor;
}

/* Two to a byte. Frees the bytes that held one each. */
static message pack_nibbles(message nibbles, bool varints)
{
    message packed = {0};
    for (size_t i = 0; i < nibbles.size; i += 2) {
        uint8_t byte = (nibbles.at[i] & 15) | (i + 1 < nibbles.size ? nibbles.at[i + 1] & 15 : 0)
                                                  << 4;
        if (varints)
            put_varint(&packed, byte);
        else
            put(&packed, &byte, 1);
    }
    free(nibbles.at);
    return packed;
}

static message make_tensor(const char *name, const tensor_type *type, char **values, bool typed)
{
    static unsigned short state[3] = {1, 2, 3};
    const element_type *element = type->element;
    bool nibbles = element->code >= UINT4 && element->code <= FLOAT4;
    bool varints = typed && element->code != FLOAT && element->code != DOUBLE && !nibbles;
    message tensor = start_tensor(name, type), data = {0};
    for (const char *word; (word = next_word(values));) {
        int64_t count = 1;
        for (int d = 0; *word == '~' && d < type->rank; d++)
            count *= type->dims[d];
        while (count--) {
            uint64_t bits = bits_of(element, word, state);
            if (varints)
                put_varint(&data, bits);
            else
                put(&data, &bits, element->width);
        }
    }
    put_message(&tensor, typed ? element->typed_field : 9,
                nibbles ? pack_nibbles(data, typed) : data);
    return tensor;
}

static message make_port(const char *name, const tensor_type *type)
{
    message port = {0}, outer = {0}, tensor = {0}, shape = {0};
    for (int d = 0; d < type->rank; d++) {
        message dim = {0};
        if (!type->names[d])
            put_int(&dim, 1, type->dims[d]);
        else if (strcmp(type->names[d], "?") != 0)
            put_string(&dim, 2, type->names[d]);
        put_message(&shape, 1, dim);
    }
    put_int(&tensor, 1, type->element->code);
    if (type->rank >= 0)
        put_message(&tensor, 2, shape);
    put_message(&outer, 1, tensor);
    put_string(&port, 1, name);
    put_message(&port, 2, outer);
    return port;
}

/* ---- Nodes ---- */

enum { MOST_BRANCHES = 8 };

static struct {
    char name[32];
    message graph;
} branches[MOST_BRANCHES];

/* An empty name finds a free place. */
static int find_branch(const char *name)
{
    for (int i = 0; i < MOST_BRANCHES; i++)
        if (strcmp(branches[i].name, name) == 0)
            return i;
    die("no such branch, or too many", name);
}

static void put_list(message *m, int field, char *list)
{
    for (char *item, *rest = list + 1; (item = strsep(&rest, ",]")) && *item;)
        put_int(m, field, strtoll(item, NULL, 10));
}

static message make_sparse(char *word, char **line)
{
    message sparse = {0};
    put_list(&sparse, 3, strsep(&word, ":"));
    tensor_type indices = parse_type(strsep(&word, ":"));
    char *positions = strsep(line, "/");
    if (!word || !*line)
        die("a sparse tensor needs indices and values", positions);
    tensor_type values = parse_type(word);
    put_message(&sparse, 2, make_tensor("", &indices, &positions, false));
    put_message(&sparse, 1, make_tensor("", &values, line, false));
    return sparse;
}

static message make_attribute(char *word, char **line)
{
    message attribute = {0};
    put_string(&attribute, 1, strsep(&word, "="));
    int type;
    if (*word == '$') {
        type = 0;
        put_string(&attribute, 21, word + 1);
    } else if (*word == '{') {
        type = 5;
        word[strcspn(word, "}")] = '\0';
        int which = find_branch(word + 1);
        put_message(&attribute, 6, branches[which].graph);
        *branches[which].name = '\0';
    } else if (strstr(word, "]:")) {
        type = 11;
        put_message(&attribute, 22, make_sparse(word, line));
    } else if (*word == '[' && strchr(word, '.')) {
        type = 6;
        for (char *item, *rest = word + 1; (item = strsep(&rest, ",]")) && *item;)
            put_float(&attribute, 7, item);
    } else if (*word == '[') {
        type = 7;
        put_list(&attribute, 8, word);
    } else if (strchr(word, '[')) {
        type = 4;
        tensor_type tensor = parse_type(word);
        put_message(&attribute, 5, make_tensor("", &tensor, line, false));
    } else if (!isdigit(word[*word == '-'])) {
        type = 3;
        put_string(&attribute, 4, word);
    } else if (strchr(word, '.')) {
        type = 1;
        put_float(&attribute, 2, word);
    } else {
        type = 2;
        put_int(&attribute, 3, strtoll(word, NULL, 10));
    }
    put_int(&attribute, 20, type);
    return attribute;
}

static const char *name_or_none(const char *word)
{
    return strcmp(word, "-") == 0 ? "" : word;
}

static message make_node(char *outputs, char **line)
{
    message node = {0};
    if (strcmp(need_word(line), "=") != 0)
        die("unknown statement", outputs);
    for (const char *name; (name = strsep(&outputs, ","));)
        put_string(&node, 2, name_or_none(name));
    char *op = need_word(line);
    if (strchr(op, ':'))
        put_string(&node, 7, strsep(&op, ":"));
    put_string(&node, 4, op);
    for (char *word; (word = next_word(line));) {
        if (*word == '@')
            put_string(&node, 3, word + 1);
        else if (strchr(word, '='))
            put_message(&node, 5, make_attribute(word, line));
        else
            put_string(&node, 1, name_or_none(word));
    }
    return node;
}

/* ---- Cases ---- */

typedef struct test_case {
    char folder[PATH_CAPACITY / 2];
    int opset, input_count, output_count;
    message model, graph; /* the graph is that of the open branch or function, if there is one */
    message outer;        /* and then this is the main one */
    int branch;           /* the last that was opened */
    bool in_function;
} test_case;

/* Frees the message. */
static void save(const test_case *c, const char *name, message m)
{
    char path[PATH_CAPACITY];
    snprintf(path, sizeof path, "%s/%s", c->folder, name);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(m.at, 1, m.size, file) != m.size || fclose(file) != 0)
        die("cannot write", path);
    free(m.at);
}

static void finish_case(test_case *c)
{
    if (!*c->folder)
        return;
    message model = c->model, opset = {0};
    put_int(&model, 1, 8);
    put_string(&c->graph, 2, "test");
    put_message(&model, 7, c->graph);
    put_int(&opset, 2, c->opset);
    put_message(&model, 8, opset);
    save(c, "model.onnx", model);
}

static void start_case(test_case *c, const char *root, char **line)
{
    finish_case(c);
    *c = (test_case){0};
    snprintf(c->folder, sizeof c->folder, "%s/%s", root, need_word(line));
    const char *opset = next_word(line);
    c->opset = opset ? (int)strtol(opset, NULL, 10) : 18;
    char data[PATH_CAPACITY];
    snprintf(data, sizeof data, "%s/test_data_set_0", c->folder);
    if (mkdir(c->folder, 0777) != 0 || mkdir(data, 0777) != 0)
        die("cannot create", data);
}

static void add_port(test_case *c, const char *kind, int field, int *count, char **line)
{
    const char *name = need_word(line);
    char *text = need_word(line);
    size_t omitted = strspn(text, "?");
    tensor_type type = parse_type(text + omitted);
    message port = {0};
    if (omitted < 2)
        port = make_port(name, omitted ? &(tensor_type){type.element, .rank = -1} : &type);
    else
        put_string(&port, 1, name);
    put_message(&c->graph, field, port);
    char file[64];
    snprintf(file, sizeof file, "test_data_set_0/%s_%d.pb", kind, (*count)++);
    if (type.rank >= 0)
        save(c, file, make_tensor(name, &type, line, false));
}

static void add_initializer(test_case *c, const char *kind, char **line)
{
    const char *name = need_word(line);
    tensor_type type = parse_type(need_word(line));
    bool typed = strcmp(kind, "typed") == 0;
    if (typed)
        put_message(&c->graph, 11, make_port(name, &type));
    if (strcmp(kind, "external") != 0) {
        put_message(&c->graph, 5, make_tensor(name, &type, line, typed));
        return;
    }
    message tensor = start_tensor(name, &type);
    for (char *word; (word = next_word(line));) {
        message entry = {0};
        put_string(&entry, 1, strchr(word, '=') ? strsep(&word, "=") : "location");
        put_string(&entry, 2, word);
        put_message(&tensor, 13, entry);
    }
    put_int(&tensor, 14, 1);
    put_message(&c->graph, 5, tensor);
}

static void put_names(message *m, int field, char *names)
{
    for (const char *name; (name = strsep(&names, ","));)
        put_string(m, field, name);
}

static void put_ports(message *graph, int field, char *names)
{
    while (names) {
        message port = {0};
        put_string(&port, 1, strsep(&names, ","));
        put_message(graph, field, port);
    }
}

static void add_sequence_input(test_case *c, const char *name)
{
    message port = {0}, type = {0};
    put_string(&type, 4, "");
    put_string(&port, 1, name);
    put_message(&port, 2, type);
    put_message(&c->graph, 11, port);
}

static void start_body(test_case *c, bool is_function, char **line)
{
    const char *name = need_word(line);
    c->outer = c->graph;
    c->graph = (message){0};
    c->in_function = is_function;
    if (is_function) {
        put_string(&c->graph, 1, name);
        put_string(&c->graph, 10, "local");
        put_names(&c->graph, 4, need_word(line));
        put_names(&c->graph, 5, need_word(line));
        for (char *word; (word = next_word(line));)
            put_message(&c->graph, 11, make_attribute(word, line));
        return;
    }
    c->branch = find_branch("");
    snprintf(branches[c->branch].name, sizeof branches->name, "%s", name);
    put_ports(&c->graph, 12, need_word(line));
    put_ports(&c->graph, 11, next_word(line));
}

static void end_body(test_case *c)
{
    if (c->in_function)
        put_message(&c->model, 25, c->graph);
    else
        branches[c->branch].graph = c->graph;
    c->graph = c->outer;
    c->in_function = false;
}

static void add_statement(test_case *c, const char *root, char *line)
{
    line[strcspn(line, "#\n")] = '\0';
    char *word = next_word(&line);
    if (!word)
        return;
    if (strcmp(word, "case") == 0) {
        start_case(c, root, &line);
    } else if (strcmp(word, "input") == 0) {
        add_port(c, word, 11, &c->input_count, &line);
    } else if (strcmp(word, "sequence") == 0) {
        add_sequence_input(c, need_word(&line));
    } else if (strcmp(word, "output") == 0) {
        add_port(c, word, 12, &c->output_count, &line);
    } else if (!strcmp(word, "const") || !strcmp(word, "typed") || !strcmp(word, "external")) {
        add_initializer(c, word, &line);
    } else if (strcmp(word, "function") == 0 || strcmp(word, "branch") == 0) {
        start_body(c, *word == 'f', &line);
    } else if (strcmp(word, "end") == 0 && !line[strspn(line, " ")]) {
        end_body(c);
    } else if (strcmp(word, "refused") == 0) {
        message text = {0};
        put(&text, line, strlen(line));
        save(c, "refused", text);
    } else {
        put_message(&c->graph, c->in_function ? 7 : 1, make_node(word, &line));
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        die("usage", "write_cases FOLDER < TEXT");
    mkdir(argv[1], 0777);
    static test_case c;
    char *line = NULL;
    size_t capacity;
    while (getline(&line, &capacity, stdin) >= 0)
        add_statement(&c, argv[1], line);
    finish_case(&c);
    free(line);
    return 0;
}
