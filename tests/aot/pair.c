/* A host of two libraries, in C that is also C++. Each computes y = x @ w for a w of ones, which
 * `first` holds, or of twos, which `second` has in a file. */
#include "first.h"
#include "second.h"

#include <dirent.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0 : (fprintf(stderr, "line %d: %s\n", __LINE__, first_error()), exit(1)))

enum { SIZE = 200, CALLERS = 4 };

static void *expect_product(int (*run)(const void *const *, void *const *), float weight)
{
    float *x = (float *)calloc(2 * SIZE * SIZE, sizeof *x), *y = x + SIZE * SIZE;
    for (int row = 0; row < SIZE; row++)
        x[row * SIZE] = (float)row;
    const void *inputs[] = {x};
    void *outputs[] = {y};
    EXPECT(run(inputs, outputs) == 0);
    for (int i = 0; i < SIZE * SIZE; i++)
        EXPECT(y[i] == weight * (float)(i / SIZE));
    free(x);
    return NULL;
}

static void *call_first(void *unused)
{
    (void)unused;
    return expect_product(first_run, 1);
}

static int count_threads(void)
{
    int count = -2; /* for . and .. */
    DIR *tasks = opendir("/proc/self/task");
    while (readdir(tasks))
        count++;
    closedir(tasks);
    return count;
}

int main(void)
{
    EXPECT(first_load(NULL, 3) == 0);
    EXPECT(first_load(NULL, 3) != 0 && strstr(first_error(), "loaded already"));
    EXPECT(second_run(NULL, NULL) != 0 && strstr(second_error(), "path of second.weights"));
    EXPECT(second_load("second.weights", -1) != 0 && strstr(second_error(), "threads is -1"));
    EXPECT(second_load("second.weights", 3) == 0);
    expect_product(first_run, 1);
    expect_product(second_run, 2);
    EXPECT(count_threads() == 3); /* the two share their helpers */

    second_port port;
    EXPECT(second_output(0, NULL, &port) == 0 && strcmp(port.name, "y") == 0);
    EXPECT(strcmp(port.dtype, "f32") == 0 && port.rank == 2 && port.dims[1] == SIZE);
    EXPECT(second_input(1, NULL, &port) != 0 && second_input(0, NULL, NULL) != 0);
    EXPECT(second_run(NULL, NULL) != 0);

    first_unload();
    first_unload();
    expect_product(second_run, 2);
    EXPECT(first_load("second.weights", 0) != 0 && strstr(first_error(), "takes no path"));

    /* They race to load it again. */
    pthread_t callers[CALLERS];
    for (int i = 0; i < CALLERS; i++)
        EXPECT(pthread_create(&callers[i], NULL, call_first, NULL) == 0);
    for (int i = 0; i < CALLERS; i++)
        pthread_join(callers[i], NULL);
    first_unload();
    second_unload();
    return 0;
}
