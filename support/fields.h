/* For code that must deal with every field of a structure. */
#ifndef TL_SUPPORT_FIELDS_H
#define TL_SUPPORT_FIELDS_H

/* Takes one zero per field, in braces for an array or a structure. Once the type gains a field, the
 * compiler reports a missing initializer here: deal with the field, then add its zero. */
#define TL_KNOWS_FIELDS(type, ...) ((void)(type){__VA_ARGS__})

#endif
