/* The module tenlo._native, which is the path of a call; _native.pyi describes it. Building and
 * compiling are not hurried, and reach the library through ctypes. */
#include "python/native/view.h"

#include <stddef.h>
#include <time.h>

enum { UNKNOWN = -1 };

typedef struct runner {
    PyObject base;
    vectorcallfunc call;
    const tl_program *program;
    int inputs, outputs, symbols;
    int on_gpu, unwraps;

    PyObject *owner, *error, *allocate, *dtypes, *retry;
    PyObject *layouts; /* the arguments of `allocate` for each output, if there are no symbols */
} runner;

/* One call's arguments, and its memory. Tensors are the inputs, then the outputs. */
typedef struct call {
    PyObject *const *inputs, *const *sizes;
    PyObject *outputs;   /* a tuple, or NULL until they are allocated */
    bool awaits_outputs; /* those that are None, until the run has computed their sizes */
    tl_stream stream;
    DLTensor *tensors;
    PyObject **keepers;
    int64_t *symbols;

    const runner *runner; /* These serve the library's calls back. */
    PyThreadState *thread;
    double next_look; /* for signals */
} call;

static bool fail(const runner *self, tl_status status, PyObject *message)
{
    PyObject *error = message ? PyObject_CallFunction(self->error, "iN", status, message) : NULL;
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return false;
}

static bool check(const runner *self, tl_status status)
{
    return status == TL_OK || fail(self, status, PyUnicode_FromFormat("%s", tl_last_error()));
}

static bool check_count(const runner *self, Py_ssize_t given, int wanted, const char *what)
{
    return given == wanted ||
           fail(self, TL_ERR_ARGUMENT,
                PyUnicode_FromFormat("the program takes %d %s, but got %zd", wanted, what, given));
}

/* ---- Outputs ---- */

static PyObject *tuple_of(const int64_t *numbers, int count)
{
    PyObject *tuple = PyTuple_New(count);
    for (int i = 0; tuple && i < count; i++) {
        PyObject *number = PyLong_FromLongLong(numbers[i]);
        PyTuple_SET_ITEM(tuple, i, number);
        if (!number)
            Py_CLEAR(tuple);
    }
    return tuple;
}

/* The arguments of `allocate`, or None if only the run can tell them. */
static PyObject *layout_of(const runner *self, int output, const tl_port *port)
{
    for (int axis = 0; axis < port->rank; axis++)
        if (port->dims[axis] == UNKNOWN)
            Py_RETURN_NONE;
    return Py_BuildValue("(NNO)", tuple_of(port->dims, port->rank),
                         tuple_of(port->strides, port->rank),
                         PyTuple_GET_ITEM(self->dtypes, output));
}

static PyObject *layouts_for(const runner *self, const int64_t *symbols)
{
    PyObject *layouts = PyTuple_New(self->outputs);
    for (int i = 0; layouts && i < self->outputs; i++) {
        tl_port port;
        PyObject *layout = NULL;
        if (check(self, tl_program_output(self->program, i, symbols, &port)))
            layout = layout_of(self, i, &port);
        PyTuple_SET_ITEM(layouts, i, layout);
        if (!layout)
            Py_CLEAR(layouts);
    }
    return layouts;
}

static bool allocate_outputs(const runner *self, call *c)
{
    PyObject *layouts = self->layouts ? Py_NewRef(self->layouts) : layouts_for(self, c->symbols);
    c->outputs = layouts ? PyTuple_New(self->outputs) : NULL;
    for (int i = 0; c->outputs && i < self->outputs; i++) {
        PyObject *dtype = PyTuple_GET_ITEM(self->dtypes, i), *layout = PyTuple_GET_ITEM(layouts, i);
        PyObject *output = PyLong_Check(dtype) ? Py_NewRef(c->inputs[PyLong_AsLong(dtype)])
                           : layout == Py_None ? Py_NewRef(Py_None)
                                               : PyObject_Call(self->allocate, layout, NULL);
        c->awaits_outputs |= layout == Py_None;
        PyTuple_SET_ITEM(c->outputs, i, output);
        if (!output)
            Py_CLEAR(c->outputs);
    }
    Py_XDECREF(layouts);
    return c->outputs != NULL;
}

/* ---- A call ---- */

static bool view_all(call *c, PyObject *const *objects, int first, int count, bool to_write)
{
    for (int i = 0; i < count; i++)
        if (!(c->awaits_outputs && objects[i] == Py_None) &&
            !tl_view(objects[i], to_write, &c->stream, &c->tensors[first + i],
                     &c->keepers[first + i]))
            return false;
    return true;
}

static bool read_symbols(const runner *self, call *c)
{
    for (int i = 0; i < self->symbols; i++) {
        c->symbols[i] = PyLong_AsLongLong(c->sizes[i]);
        if (c->symbols[i] == UNKNOWN && PyErr_Occurred())
            return false;
    }
    return true;
}

/* The library reads a given size only where no tensor shows it. */
static bool infer_symbols(const runner *self, call *c)
{
    if (self->symbols && !check(self, tl_dlpack_symbols(self->program, c->tensors, c->symbols)))
        return false;
    for (int i = 0; i < self->symbols; i++) {
        long long given = PyLong_AsLongLong(c->sizes[i]), found = c->symbols[i];
        if (given != UNKNOWN && given != found)
            return fail(self, TL_ERR_SHAPE,
                        PyUnicode_FromFormat("%s is given as %lld, but the tensors make it %lld",
                                             tl_program_symbol(self->program, i), given, found));
    }
    return true;
}

static bool prepare(const runner *self, call *c)
{
    if (!tl_choose_stream(c->inputs, self->inputs, &c->stream))
        return false;
    if (c->outputs &&
        !tl_choose_stream(PySequence_Fast_ITEMS(c->outputs), self->outputs, &c->stream))
        return false;
    if (!view_all(c, c->inputs, 0, self->inputs, false) || !read_symbols(self, c))
        return false;
    if (!c->outputs && !(infer_symbols(self, c) && allocate_outputs(self, c)))
        return false;
    PyObject *const *outputs = PySequence_Fast_ITEMS(c->outputs);
    return (self->inputs || tl_choose_stream(outputs, self->outputs, &c->stream)) &&
           view_all(c, outputs, self->inputs, self->outputs, true);
}

/* A failure leaves its exception set, and gives NULL. */
static void *allocate_computed(void *state, int which, const tl_port *port)
{
    call *c = state;
    PyEval_RestoreThread(c->thread);
    int place = c->runner->inputs + which;
    PyObject *layout =
        !c->awaits_outputs || PyErr_Occurred() ? NULL : layout_of(c->runner, which, port);
    PyObject *output = layout ? PyObject_Call(c->runner->allocate, layout, NULL) : NULL;
    Py_XDECREF(layout);
    bool ok = output && PyTuple_SetItem(c->outputs, which, output) == 0 &&
              view_all(c, &output, place, 1, true);
    if (!ok && !PyErr_Occurred())
        fail(c->runner, TL_ERR_ARGUMENT,
             PyUnicode_FromFormat("the size of output %s depends on data, so `out` cannot be given",
                                  port->name));
    c->thread = PyEval_SaveThread();
    return ok ? (char *)c->tensors[place].data + c->tensors[place].byte_offset : NULL;
}

/* Lets Ctrl-C through. That takes the interpreter's lock, so it looks only now and then. */
static bool is_interrupted(void *state)
{
    static const double patience = 0.05;
    call *c = state;
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double now = (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
    bool is_due = c->next_look && now >= c->next_look;
    if (is_due || !c->next_look)
        c->next_look = now + patience;
    if (!is_due)
        return false;
    PyEval_RestoreThread(c->thread);
    bool raised = PyErr_Occurred() || PyErr_CheckSignals() != 0;
    c->thread = PyEval_SaveThread();
    return raised;
}

static bool run_prepared(const runner *self, call *c)
{
    c->runner = self;
    c->thread = PyEval_SaveThread();
    tl_status status = tl_run_dlpack(
        self->program, c->tensors, c->tensors + self->inputs,
        TL_RUN_OPTIONS(.symbols = c->symbols, .stream = c->stream.handle,
                       .allocate = allocate_computed, .should_stop = is_interrupted, .state = c));
    PyEval_RestoreThread(c->thread);
    return !PyErr_Occurred() && check(self, status);
}

/* Takes over the reference to c.outputs. */
static PyObject *invoke(const runner *self, call c)
{
    size_t ports = (size_t)self->inputs + (size_t)self->outputs;
    c.stream.on_gpu = self->on_gpu;
    c.tensors = PyMem_Calloc(1, ports * (sizeof(DLTensor) + sizeof(PyObject *)) +
                                    (size_t)self->symbols * sizeof(int64_t));
    if (!c.tensors) {
        Py_XDECREF(c.outputs);
        return PyErr_NoMemory();
    }
    c.keepers = (PyObject **)(c.tensors + ports);
    c.symbols = (int64_t *)(c.keepers + ports);

    PyObject *result = NULL;
    if (prepare(self, &c) && run_prepared(self, &c))
        result = Py_NewRef(self->unwraps && self->outputs == 1 ? PyTuple_GET_ITEM(c.outputs, 0)
                                                               : c.outputs);
    /* A producer's deleter may run Python code, which a pending exception would upset. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    for (size_t i = 0; i < ports; i++)
        Py_XDECREF(c.keepers[i]);
    Py_XDECREF(c.outputs);
    PyErr_Restore(type, value, traceback);
    PyMem_Free(c.tensors);
    return result;
}

/* ---- The type ---- */

static PyObject *runner_call(PyObject *object, PyObject *const *arguments, size_t flags,
                             PyObject *keywords)
{
    const runner *self = (const runner *)object;
    if (keywords && PyTuple_GET_SIZE(keywords))
        return PyErr_Format(PyExc_TypeError, "the program takes no keyword arguments");
    if (!check_count(self, PyVectorcall_NARGS(flags), self->inputs + self->symbols, "arguments"))
        return NULL;
    PyObject *result = invoke(self, (call){.inputs = arguments, .sizes = arguments + self->inputs});
    if (result || self->retry == Py_None || !PyErr_ExceptionMatches(PyExc_Exception))
        return result;
    PyErr_Clear();
    return PyObject_Vectorcall(self->retry, arguments, flags, NULL);
}

static PyObject *runner_run(PyObject *object, PyObject *arguments)
{
    const runner *self = (const runner *)object;
    PyObject *inputs, *sizes, *outputs, *stream;
    if (!PyArg_ParseTuple(arguments, "O!O!OO", &PyTuple_Type, &inputs, &PyTuple_Type, &sizes,
                          &outputs, &stream) ||
        !check_count(self, PyTuple_GET_SIZE(inputs), self->inputs, "inputs") ||
        !check_count(self, PyTuple_GET_SIZE(sizes), self->symbols, "sizes"))
        return NULL;
    call c = {.inputs = PySequence_Fast_ITEMS(inputs), .sizes = PySequence_Fast_ITEMS(sizes)};
    if (stream != Py_None) {
        c.stream = (tl_stream){.is_chosen = true, .handle = PyLong_AsVoidPtr(stream)};
        if (PyErr_Occurred())
            return NULL;
    }
    if (outputs != Py_None) {
        c.outputs = PySequence_Tuple(outputs);
        if (!c.outputs ||
            !check_count(self, PyTuple_GET_SIZE(c.outputs), self->outputs, "outputs")) {
            Py_XDECREF(c.outputs);
            return NULL;
        }
    }
    return invoke(self, c);
}

static PyObject *runner_new(PyTypeObject *type, PyObject *arguments, PyObject *keywords)
{
    static char *names[] = {"address", "owner",   "error", "on_gpu", "allocate",
                            "dtypes",  "unwraps", "retry", NULL};
    PyObject *address, *owner, *error, *allocate, *dtypes, *retry;
    int on_gpu, unwraps;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "OOOpOO!pO", names, &address, &owner,
                                     &error, &on_gpu, &allocate, &PyTuple_Type, &dtypes, &unwraps,
                                     &retry))
        return NULL;
    const tl_program *program = PyLong_AsVoidPtr(address);
    runner *self = PyErr_Occurred() ? NULL : (runner *)type->tp_alloc(type, 0);
    if (!self)
        return NULL;
    *self = (runner){
        .base = self->base,
        .call = runner_call,
        .program = program,
        .inputs = tl_program_input_count(program),
        .outputs = tl_program_output_count(program),
        .symbols = tl_program_symbol_count(program),
        .on_gpu = on_gpu,
        .unwraps = unwraps,
        .owner = Py_NewRef(owner),
        .error = Py_NewRef(error),
        .allocate = Py_NewRef(allocate),
        .dtypes = Py_NewRef(dtypes),
        .retry = Py_NewRef(retry),
    };
    if (!check_count(self, PyTuple_GET_SIZE(dtypes), self->outputs, "types") ||
        (!self->symbols && !(self->layouts = layouts_for(self, NULL))))
        Py_CLEAR(self);
    return (PyObject *)self;
}

/* What a runner holds never leads back to it, so it needs no cycle collection. */
static void runner_free(PyObject *object)
{
    runner *self = (runner *)object;
    Py_DECREF(self->owner);
    Py_DECREF(self->error);
    Py_DECREF(self->allocate);
    Py_DECREF(self->dtypes);
    Py_DECREF(self->retry);
    Py_XDECREF(self->layouts);
    Py_TYPE(object)->tp_free(object);
}

static PyMethodDef runner_methods[] = {{"run", runner_run, METH_VARARGS, NULL}, {0}};

static PyTypeObject runner_type = {
    .ob_base = {.ob_base = {.ob_refcnt = 1}},
    .tp_name = "tenlo._native.Runner",
    .tp_basicsize = sizeof(runner),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_HAVE_VECTORCALL,
    .tp_vectorcall_offset = offsetof(runner, call),
    .tp_call = PyVectorcall_Call,
    .tp_new = runner_new,
    .tp_dealloc = runner_free,
    .tp_methods = runner_methods,
};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "tenlo._native", .m_size = -1};

PyMODINIT_FUNC PyInit__native(void)
{
    PyObject *module = tl_views_init() ? PyModule_Create(&definition) : NULL;
    if (module && PyModule_AddType(module, &runner_type) != 0)
        Py_CLEAR(module);
    return module;
}
