/* The most that an input may ask for, so that none takes endless time, memory or stack. Each is
 * well above what real models need. docs/embedding.md lists them for users. */
#ifndef TL_SUPPORT_LIMITS_H
#define TL_SUPPORT_LIMITS_H

enum {
    TL_MOST_OPS = 500000, /* builder calls that make something new in a context */
    TL_MOST_SYMBOLS = 4096,
    TL_MOST_CONTROLS = 4096, /* loops, branches and computed sizes */
    TL_DEEPEST_CONTROL = 8,  /* a body may be built twice at each level */
    TL_MOST_EINSUM_OPERANDS = 64,
    TL_MOST_INDICES = 64, /* that one scalar depends on, or one fold runs over */

    /* In an ONNX file. A function's count again at each call, where a long name counts as several.
     */
    TL_MOST_ONNX_FIELDS = 2000000,

    TL_LONGEST_NOTATION = 1 << 20, /* bytes in one text */
    TL_LONGEST_NOTATION_NAME = 128,
    TL_DEEPEST_NOTATION = 64, /* the parser recurses on the nesting of expressions */

    TL_DEEPEST_FOLD = 32,         /* passes recurse on the nesting of folds */
    TL_DEEPEST_SCALAR = 8192,     /* LLVM's time grows with the square of a basic block */
    TL_DEEPEST_EXTENT = 512,      /* each op that uses an extent walks all of it */
    TL_MOST_PRODUCT_TERMS = 4096, /* when two indices are multiplied out */
    TL_MOST_TERM_FACTORS = 64
};

#endif
