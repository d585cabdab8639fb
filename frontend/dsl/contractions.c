/* Builders of matrix products and einsum. */
#include "frontend/dsl/builder.h"
#include "support/integer.h"
#include "support/limits.h"

#include <string.h>
#include <tenlo/ops.h>

static tl_axes product_dims(tl_request *r, tl_node *a, tl_node *b)
{
    tl_list left = tl_dims(a), right = tl_dims(b);
    if (left.count == 0 || right.count == 0)
        tl_refuse(r, TL_ERR_SHAPE, "%s and %s must each have an axis; scale with tl_mul",
                  tl_describe(r, a), tl_describe(r, b));
    tl_node *columns = left.at[left.count - 1], *last = right.at[right.count - 1];
    tl_node *rows = right.count > 1 ? right.at[right.count - 2] : last;
    if (!tl_agree(r, columns, rows))
        tl_refuse(r, TL_ERR_SHAPE, "inner sizes differ: %s has %s columns, %s has %s rows%s",
                  tl_describe(r, a), tl_show(r->ir, columns), tl_describe(r, b),
                  tl_show(r->ir, rows),
                  columns == last ? "; it would fit if transposed, see tl_transpose" : "");

    tl_axes dims = tl_broadcast(r, TL_LIST(a, b), 2);
    if (left.count > 1)
        dims.at[dims.count++] = left.at[left.count - 2];
    if (right.count > 1)
        dims.at[dims.count++] = last;
    return dims;
}

static tl_node *build_matmul(tl_request *r)
{
    tl_list in = tl_as_operands(r, r->inputs);
    tl_axes dims = product_dims(r, in.at[0], in.at[1]);
    return tl_record(r, in.at[0]->type, TL_ITEMS(dims), in, TL_NO_NODES);
}

tl_tensor *tl_matmul(tl_context *cx, tl_tensor *a, tl_tensor *b)
{
    return tl_build(cx, build_matmul, (tl_request){.op = TL_OP_MATMUL, .inputs = TL_LIST(a, b)});
}

static tl_node *build_addmm(tl_request *r)
{
    tl_list in = tl_as_operands(r, r->inputs);
    tl_type type = in.at[0]->type;
    tl_axes dims = product_dims(r, in.at[1], in.at[2]);
    tl_check_broadcasts_to(r, in.at[0], TL_ITEMS(dims));
    tl_node *beta = tl_number(r, 0, type), *alpha = tl_number(r, 1, type);
    return tl_record(r, type, TL_ITEMS(dims), in, TL_LIST(beta, alpha));
}

tl_tensor *tl_addmm(tl_context *cx, tl_tensor *c, tl_tensor *a, tl_tensor *b, double beta,
                    double alpha)
{
    return tl_build(
        cx, build_addmm,
        (tl_request){.op = TL_OP_ADDMM, .inputs = TL_LIST(c, a, b), .numbers = {beta, alpha}});
}

/* ---- Einsum ---- */

/* A label is a position here, in the order of an implicit output. The labels after these belong
 * to "...", and are handed out from the last so that its axes line up at the right. */
static const char letters[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
enum { LETTERS = sizeof letters - 1 };

/* The subscripts of one operand, or of the result. */
typedef struct term {
    int labels[TL_MAX_RANK];
    int count;
    int ellipsis; /* how many labels come before "...", or -1 if there is none */
} term;

typedef struct label_facts {
    tl_node *extent;
    tl_node *decider; /* the operand that the extent came from */
    int uses;
    int number; /* in the CALL, where labels count up in order of appearance */
} label_facts;

typedef struct parser {
    const char *next;
    int ellipsis_rank;
    label_facts labels[TL_MAX_LABELS];
    int label_count;
    tl_nodes attributes;
} parser;

static term parse_term(tl_request *r, parser *p)
{
    term t = {.ellipsis = -1};
    for (; *p->next && *p->next != ',' && strncmp(p->next, "->", 2) != 0; p->next++) {
        const char *letter = strchr(letters, *p->next);
        if (letter) {
            tl_check_rank(r, t.count + 1);
            t.labels[t.count++] = (int)(letter - letters);
        } else if (t.ellipsis < 0 && strncmp(p->next, "...", 3) == 0) {
            t.ellipsis = t.count;
            p->next += 2;
        } else if (*p->next != ' ') {
            tl_refuse(r, TL_ERR_ARGUMENT, "cannot read the equation from \"%s\" on", p->next);
        }
    }
    return t;
}

static void expand_ellipsis(tl_request *r, term *t, int rank)
{
    tl_check_rank(r, t->count + rank);
    int *gap = t->labels + t->ellipsis;
    memmove(gap + rank, gap, (size_t)(t->count - t->ellipsis) * sizeof *gap);
    for (int i = 0; i < rank; i++)
        gap[i] = TL_MAX_LABELS - rank + i;
    t->count += rank;
}

static const char *label_name(tl_request *r, int label)
{
    return label < LETTERS ? tl_format(&r->ir->arena, "%c", letters[label]) : "an axis of ...";
}

static void add_attribute(tl_request *r, parser *p, const term *t)
{
    tl_axes numbers = {.count = t->count};
    for (int axis = 0; axis < t->count; axis++)
        numbers.at[axis] = tl_ix(r->ir, p->labels[t->labels[axis]].number);
    TL_PUSH(&r->ir->arena, &p->attributes, tl_ir_tuple(r->ir, TL_ITEMS(numbers)));
}

static void add_operand(tl_request *r, parser *p, tl_node *x)
{
    term t = parse_term(r, p);
    int unnamed = tl_rank(x) - t.count;
    if (unnamed < 0 || (unnamed > 0 && t.ellipsis < 0))
        tl_refuse(r, TL_ERR_SHAPE, "%s has %d axes, but %d subscripts", tl_describe(r, x),
                  tl_rank(x), t.count);
    if (unnamed > 0)
        expand_ellipsis(r, &t, unnamed);
    p->ellipsis_rank = (int)tl_max64(p->ellipsis_rank, unnamed);

    for (int axis = 0; axis < t.count; axis++) {
        label_facts *label = &p->labels[t.labels[axis]];
        tl_node *extent = tl_dims(x).at[axis];
        if (label->uses++ == 0) {
            label->number = p->label_count++;
            label->extent = tl_ix(r->ir, 1);
        }
        tl_node *joint = tl_broadcast_extent(r, label->extent, extent);
        if (!joint)
            tl_refuse(r, TL_ERR_SHAPE, "%s has size %s in %s, but %s in %s",
                      label_name(r, t.labels[axis]), tl_show(r->ir, label->extent),
                      tl_describe(r, label->decider), tl_show(r->ir, extent), tl_describe(r, x));
        if (joint != label->extent)
            label->decider = x;
        label->extent = joint;
        for (int earlier = 0; earlier < axis; earlier++)
            if (t.labels[earlier] == t.labels[axis] && tl_dims(x).at[earlier] != extent)
                tl_refuse(r, TL_ERR_SHAPE, "%s names axes of different sizes in %s",
                          label_name(r, t.labels[axis]), tl_describe(r, x));
    }
    add_attribute(r, p, &t);
}

static term result_term(tl_request *r, parser *p)
{
    term t = {.ellipsis = 0};
    if (*p->next) {
        p->next += strlen("->");
        t = parse_term(r, p);
        if (*p->next)
            tl_refuse(r, TL_ERR_ARGUMENT, "cannot read the equation from \"%s\" on", p->next);
    } else {
        for (int label = 0; label < LETTERS; label++) {
            if (p->labels[label].uses != 1)
                continue;
            tl_check_rank(r, t.count + 1);
            t.labels[t.count++] = label;
        }
    }
    if (t.ellipsis >= 0)
        expand_ellipsis(r, &t, p->ellipsis_rank);
    return t;
}

static tl_node *build_einsum(tl_request *r)
{
    if (!r->text)
        tl_refuse(r, TL_ERR_ARGUMENT, "the equation is NULL");
    if (r->inputs.count > TL_MOST_EINSUM_OPERANDS)
        tl_refuse(r, TL_ERR_UNSUPPORTED, "%d operands are more than the limit of %d",
                  r->inputs.count, TL_MOST_EINSUM_OPERANDS);
    r->name = tl_format(&r->ir->arena, "einsum \"%s\"", r->text);
    int terms = 1;
    for (const char *c = r->text; *c && strncmp(c, "->", 2) != 0; c++)
        terms += *c == ',';
    if (terms != r->inputs.count)
        tl_refuse(r, TL_ERR_ARGUMENT, "the equation has %d operands, but the list has %d", terms,
                  r->inputs.count);

    tl_list operands = tl_as_operands(r, r->inputs);
    parser p = {.next = r->text};
    TL_EACH(x, operands) {
        add_operand(r, &p, x);
        p.next += *p.next == ',';
    }

    term result = result_term(r, &p);
    tl_axes dims = {.count = result.count};
    bool listed[TL_MAX_LABELS] = {false};
    for (int axis = 0; axis < result.count; axis++) {
        int label = result.labels[axis];
        if (listed[label] || !p.labels[label].uses)
            tl_refuse(r, TL_ERR_ARGUMENT, "%s is in the result %s", label_name(r, label),
                      listed[label] ? "twice" : "but in no operand");
        listed[label] = true;
        dims.at[axis] = p.labels[label].extent;
    }
    add_attribute(r, &p, &result);
    return tl_record(r, operands.at[0]->type, TL_ITEMS(dims), operands, TL_ITEMS(p.attributes));
}

tl_tensor *tl_einsum(tl_context *cx, const char *equation, tl_list operands)
{
    return tl_build(cx, build_einsum,
                    (tl_request){.op = TL_OP_EINSUM, .text = equation, .inputs = operands});
}
