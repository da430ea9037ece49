// The bindings. Arrays come in through the buffer protocol, so the build needs no NumPy.
#include <Python.h>

#include <string.h>

#include "crop.h"

namespace {

struct Array {
  Py_buffer view = {};

  bool read(PyObject *object, const char *format, int dimensions, int flags = 0) {
    if (PyObject_GetBuffer(object, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | flags)) return false;
    if (view.ndim == dimensions && view.itemsize == 4 && !strcmp(view.format, format)) return true;
    PyErr_Format(PyExc_ValueError, "expected %d dimensions of type '%s'", dimensions, format);
    return false;
  }
  ~Array() { PyBuffer_Release(&view); }
};

template <const char *(*crop)(const Job &)> PyObject *forward(PyObject *, PyObject *args) {
  PyObject *given[4];
  float outside;
  Array images, boxes, owners, crops;
  if (!PyArg_ParseTuple(args, "OOOOf", given, given + 1, given + 2, given + 3, &outside) ||
      !images.read(given[0], "f", 4) || !boxes.read(given[1], "f", 2) ||
      !owners.read(given[2], "i", 1) || !crops.read(given[3], "f", 4, PyBUF_WRITABLE))
    return nullptr;
  const Py_ssize_t *in = images.view.shape, *out = crops.view.shape;
  const Job job = {static_cast<float *>(images.view.buf),
                   static_cast<float *>(boxes.view.buf),
                   static_cast<int32_t *>(owners.view.buf),
                   static_cast<float *>(crops.view.buf),
                   in[0], in[1], in[2], in[3], out[0], out[2], out[3], outside};
  if (boxes.view.shape[0] != job.count || boxes.view.shape[1] != 4 ||
      owners.view.shape[0] != job.count || out[1] != job.channels || !job.height || !job.width)
    return PyErr_Format(PyExc_ValueError, "the shapes of the arrays do not agree");
  for (int64_t number = 0; number < job.count; ++number)
    if (job.owners[number] < 0 || job.owners[number] >= job.batch)
      return PyErr_Format(PyExc_IndexError, "there is no image %d", job.owners[number]);

  const char *failure;
  Py_BEGIN_ALLOW_THREADS
  failure = crop(job);
  Py_END_ALLOW_THREADS
  if (failure) return PyErr_Format(PyExc_RuntimeError, "%s", failure);
  Py_RETURN_NONE;
}

PyObject *gpu_count(PyObject *, PyObject *) {
#ifdef WITH_CUDA
  return PyLong_FromLong(usable_gpus());
#else
  return PyLong_FromLong(0);
#endif
}

PyMethodDef methods[] = {
    {"cpu_forward", forward<cpu_forward>, METH_VARARGS, "Fill the crops on the CPU."},
#ifdef WITH_CUDA
    {"gpu_forward", forward<gpu_forward>, METH_VARARGS, "Fill the crops on the GPU."},
#endif
    {"gpu_count", gpu_count, METH_NOARGS, "How many GPUs this build can use."},
    {},
};

PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_native", nullptr, -1, methods};

} // namespace

PyMODINIT_FUNC PyInit__native() { return PyModule_Create(&definition); }
