/* What the shared library offers. */
#ifndef TL_TESTS_PLUGIN_PLUGIN_H
#define TL_TESTS_PLUGIN_PLUGIN_H

#include <stdbool.h>

#pragma GCC visibility push(default)
bool plugin_sine(double value, double *result);
bool plugin_can_load(const char *model_path);
#pragma GCC visibility pop

#endif
