/* Python objects as DLPack tensors. A function that returns false has set an exception. */
#ifndef TL_PYTHON_VIEW_H
#define TL_PYTHON_VIEW_H

#include <Python.h>
#include <tenlo/dlpack.h>

typedef struct tl_stream {
    bool on_gpu; /* otherwise there is no stream */
    bool is_chosen;
    void *handle;
} tl_stream;

bool tl_views_init(void);

/* Unless a stream is chosen, takes the current one of the first object's library that has one. */
bool tl_choose_stream(PyObject *const *objects, Py_ssize_t count, tl_stream *stream);

/* Describes an object's memory, ready for use on the stream. The description is valid while the
 * object lives, and *keeper too, which is a new reference or NULL, even after a failure. */
bool tl_view(PyObject *object, bool to_write, const tl_stream *stream, DLTensor *tensor,
             PyObject **keeper);

#endif
