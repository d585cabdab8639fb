/* There are two ways to a tensor. DLPack 1.3 lets a type offer a table of C functions, as PyTorch's
 * does. Any other object is asked for a capsule, which costs more than a small program's run. */
#include "python/native/view.h"

/* These mirror DLPack 1.3, whose header may be newer than the one that is installed. */
enum { MAJOR_VERSION = 1, FIRST_MINOR_WITH_TABLE = 3, READ_ONLY = 1, IS_COPY = 2 };

typedef struct versioned_tensor {
    uint32_t major, minor;
    void *manager;
    void (*deleter)(struct versioned_tensor *self);
    uint64_t flags;
    DLTensor tensor;
} versioned_tensor;

typedef struct exchange_table {
    uint32_t major, minor;
    const struct exchange_table *older;
    void (*unused[3])(void);
    int (*describe)(void *object, DLTensor *tensor);
    int (*current_stream)(DLDeviceType device_type, int32_t device, void **stream);
} exchange_table;

typedef struct producer {
    PyObject *type;
    const exchange_table *table; /* may be NULL */
    bool negates_lazily;         /* PyTorch keeps a sign that DLPack does not show */
} producer;

/* The GIL guards these. Tensors and parameters alternate, so a few types are remembered. */
enum { REMEMBERED = 4 };
static producer producers[REMEMBERED];
static unsigned next_producer;
static PyObject *dlpack_name, *is_neg_name, *keywords, *older_keywords, *max_version;

bool tl_views_init(void)
{
    return (dlpack_name = PyUnicode_InternFromString("__dlpack__")) &&
           (is_neg_name = PyUnicode_InternFromString("is_neg")) &&
           (keywords = Py_BuildValue("(NN)", PyUnicode_InternFromString("stream"),
                                     PyUnicode_InternFromString("max_version"))) &&
           (older_keywords = PyTuple_GetSlice(keywords, 0, 1)) &&
           (max_version = Py_BuildValue("(ii)", MAJOR_VERSION, 0));
}

static const exchange_table *find_table(PyObject *type)
{
    PyObject *capsule = PyObject_GetAttrString(type, "__dlpack_c_exchange_api__");
    const exchange_table *table =
        capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : NULL;
    Py_XDECREF(capsule);
    PyErr_Clear();
    while (table && table->major != MAJOR_VERSION)
        table = table->older;
    return table && table->minor >= FIRST_MINOR_WITH_TABLE && table->describe ? table : NULL;
}

static producer producer_of(PyObject *object)
{
    PyObject *type = (PyObject *)Py_TYPE(object);
    for (int i = 0; i < REMEMBERED; i++)
        if (producers[i].type == type)
            return producers[i];
    producer found = {Py_NewRef(type), find_table(type), PyObject_HasAttr(type, is_neg_name)};
    producer *place = &producers[next_producer++ % REMEMBERED], old = *place;
    *place = found;
    Py_XDECREF(old.type);
    return found;
}

bool tl_choose_stream(PyObject *const *objects, Py_ssize_t count, tl_stream *stream)
{
    for (Py_ssize_t i = 0; stream->on_gpu && !stream->is_chosen && i < count; i++) {
        const exchange_table *table = producer_of(objects[i]).table;
        DLTensor tensor;
        if (!table)
            continue;
        if (table->describe(objects[i], &tensor) != 0)
            return false;
        if (tensor.device.device_type != kDLCUDA)
            continue;
        if (table->current_stream(kDLCUDA, tensor.device.device_id, &stream->handle) != 0)
            return false;
        stream->is_chosen = true;
    }
    return true;
}

static bool refuse(PyObject *kind, PyObject *object, const char *reason)
{
    PyErr_Format(kind, "this %s %s", Py_TYPE(object)->tp_name, reason);
    return false;
}

static PyObject *ask_for_capsule(PyObject *object, const tl_stream *stream)
{
    /* The protocol calls the default stream 1, and forbids 0. */
    PyObject *number = !stream->on_gpu  ? Py_NewRef(Py_None)
                       : stream->handle ? PyLong_FromVoidPtr(stream->handle)
                                        : PyLong_FromLong(1);
    if (!number)
        return NULL;
    PyObject *arguments[] = {object, number, max_version};
    PyObject *capsule = PyObject_VectorcallMethod(dlpack_name, arguments, 1, keywords);
    if (!capsule && PyErr_ExceptionMatches(PyExc_TypeError)) {
        PyErr_Clear();
        capsule = PyObject_VectorcallMethod(dlpack_name, arguments, 1, older_keywords);
    }
    Py_DECREF(number);
    if (!capsule && PyErr_ExceptionMatches(PyExc_AttributeError)) {
        PyErr_Clear();
        refuse(PyExc_TypeError, object, "is no tensor: it has no __dlpack__");
    }
    return capsule;
}

/* The capsule is never renamed as used, so it deletes its tensor when it goes. */
static bool open_capsule(PyObject *object, PyObject *capsule, bool to_write, DLTensor *tensor)
{
    if (!PyCapsule_IsValid(capsule, "dltensor_versioned")) {
        const DLManagedTensor *managed = PyCapsule_GetPointer(capsule, "dltensor");
        if (managed)
            *tensor = managed->dl_tensor;
        return managed != NULL;
    }
    const versioned_tensor *managed = PyCapsule_GetPointer(capsule, "dltensor_versioned");
    if (managed->major != MAJOR_VERSION)
        return refuse(PyExc_BufferError, object, "has a later version of DLPack than 1");
    if (to_write && managed->flags & (READ_ONLY | IS_COPY))
        return refuse(PyExc_BufferError, object, "is read-only, so it cannot be an output");
    *tensor = managed->tensor;
    return true;
}

static bool check_sign(PyObject *object)
{
    PyObject *answer = PyObject_CallMethodNoArgs(object, is_neg_name);
    if (!answer)
        return false;
    bool is_negated = answer == Py_True;
    Py_DECREF(answer);
    return !is_negated || refuse(PyExc_BufferError, object, "is a negated view; use resolve_neg()");
}

bool tl_view(PyObject *object, bool to_write, const tl_stream *stream, DLTensor *tensor,
             PyObject **keeper)
{
    *keeper = NULL;
    producer from = producer_of(object);
    if (from.negates_lazily && !check_sign(object))
        return false;
    if (from.table)
        return from.table->describe(object, tensor) == 0;
    *keeper = ask_for_capsule(object, stream);
    return *keeper && open_capsule(object, *keeper, to_write, tensor);
}
