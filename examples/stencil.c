/* Lesson 8: an image pipeline, from its definition to its fused loops.
 *
 * An unsharp mask sharpens a picture by pushing each pixel away from a blurred copy. The blur has
 * two stages, down the columns and then along the rows. The second reads each result of the first
 * five times, so to inline the first would repeat its work, and to store it whole would send it
 * through memory. The way between is to compute it one tile at a time, just before it is read.
 *
 *     stencil [FILE.pgm]      writes the picture before and after; the default is unsharp.pgm */
#include <math.h>
#include <string.h>

#include "lesson.h"

enum { HEIGHT = 384, WIDTH = 512, TAPS = 5 };

typedef uint8_t picture[HEIGHT][WIDTH];

/* One stage, which multiplies the brightness by 16. Outside the image, its edge repeats. */
static tl_tensor *blur_along(tl_context *cx, tl_tensor *image, int axis)
{
    static const int weights[TAPS] = {1, 4, 6, 4, 1};
    tl_tensor *y = tl_index(cx, "y", HEIGHT), *x = tl_index(cx, "x", WIDTH);
    tl_tensor *sum = tl_int(cx, 0);
    for (int k = 0; k < TAPS; k++) {
        tl_tensor *at[] = {y, x};
        at[axis] = tl_add(cx, at[axis], tl_int(cx, k - TAPS / 2));
        tl_tensor *pixel = tl_at_border(cx, image, TL_LIST(at[0], at[1]), TL_BORDER_CLAMP, NULL);
        sum = tl_add(cx, sum, tl_mul(cx, pixel, tl_int(cx, weights[k])));
    }
    return tl_compute(cx, TL_LIST(y, x), sum);
}

/* image + 3 * (image - blurred), in integers, so that every schedule gives the same bits. */
static void describe(tl_context *cx)
{
    tl_tensor *image = tl_cast(cx, tl_input(cx, "image", TL_U8, TL_SHAPE(HEIGHT, WIDTH)), TL_I32);
    tl_tensor *blurred = blur_along(cx, blur_along(cx, image, 0), 1);
    tl_tensor *detail = tl_sub(cx, tl_mul(cx, image, tl_int(cx, 256)), blurred);
    tl_tensor *boost = tl_shift_right(cx, tl_mul(cx, detail, tl_int(cx, 3)), tl_int(cx, 8));
    tl_tensor *sharp = tl_clamp(cx, tl_add(cx, image, boost), tl_int(cx, 0), tl_int(cx, 255));
    tl_output(cx, "sharp", tl_cast(cx, sharp, TL_U8));
}

/* The kernel starts as two nests: n1 is the first stage, and n0, with the loops i0 and j1, is all
 * the rest. compute_at works out which part of n1 a tile of n0 reads. That is the tile and a halo
 * of two columns on either side, which the neighbouring tiles compute again. It knows that from
 * fusion, which has marked each clamped offset as bounded(offset, least, most). */
static const char by_hand[] = "split i0 by 32 -> rows row\n"
                              "split j1 by 128 -> columns column\n"
                              "reorder rows columns row column\n"
                              "compute_at n1 in scratch at columns -> halo_row halo_column\n";

typedef struct cost {
    int launches;
    size_t workspace;
} cost;

static cost run(tl_context *cx, const tl_options *options, picture in, picture out)
{
    tl_program *program;
    or_exit(tl_compile(cx, options, &program));
    memset(out, 0, sizeof(picture));
    or_exit(tl_run(program, (const void *[]){in}, (void *[]){out}));
    cost c = {.launches = tl_program_launch_count(program)};
    or_exit(tl_program_workspace_bytes(program, NULL, &c.workspace));
    tl_program_free(program);
    return c;
}

/* Prints the nests that some steps give, and returns the schedule's text. */
static const char *take_steps(tl_context *cx, const char *steps, const char *title)
{
    tl_schedules *schedules;
    const char *nests, *text;
    or_exit(tl_schedules_of(cx, NULL, &schedules));
    or_exit(tl_schedules_clear(schedules, 0));
    or_exit(tl_schedules_apply(schedules, 0, steps));
    or_exit(tl_schedules_nests(schedules, 0, &nests));
    or_exit(tl_schedules_text(schedules, &text));
    printf("==== %s\n%s\n%s\n", title, steps, nests);
    return text;
}

static void check(tl_context *cx, const tl_options *options, bool fused, picture in,
                  picture expected)
{
    static picture out;
    cost c = run(cx, options, in, out);
    claim(memcmp(out, expected, sizeof out) == 0, "no schedule changes the picture");
    if (options->device != TL_DEVICE_CPU)
        return;
    printf("Launches: %d. Workspace: %zu bytes.\n\n", c.launches, c.workspace);
    if (fused)
        claim(c.launches == 1 && c.workspace == 0, "tiles take one launch and no workspace");
    else
        claim(c.launches == 2 && c.workspace >= sizeof(int32_t) * HEIGHT * WIDTH,
              "a stage that is stored whole takes a launch and an image of workspace");
}

/* Rings that grow finer towards the corners, and have soft edges. */
static void draw(picture p)
{
    for (int y = 0; y < HEIGHT; y++) {
        for (int x = 0; x < WIDTH; x++) {
            double radius = hypot(y - 0.5 * HEIGHT, x - 0.5 * WIDTH);
            p[y][x] = (uint8_t)(128 + 40 * tanh(3 * sin(radius * radius / 800)));
        }
    }
}

static bool write_side_by_side(const char *path, picture left, picture right)
{
    FILE *file = fopen(path, "wb");
    if (!file)
        return false;
    bool written = fprintf(file, "P5\n%d %d\n255\n", 2 * WIDTH, HEIGHT) > 0;
    for (int y = 0; written && y < HEIGHT; y++)
        written = fwrite(left[y], WIDTH, 1, file) && fwrite(right[y], WIDTH, 1, file);
    return fclose(file) == 0 && written;
}

int main(int argc, char **argv)
{
    if (argc > 2 || (argc == 2 && argv[1][0] == '-')) {
        fprintf(stderr, "usage: stencil [FILE.pgm]\n");
        return 2;
    }
    static picture soft, sharp;
    draw(soft);
    tl_options options = *TL_OPTIONS(.device = best_device());
    tl_context *cx = tl_context_create();
    describe(cx);
    print_stage(cx, TL_STAGE_KERNELS, "The definition: one kernel holds both stages");
    claim(kernel_count(cx) == 1, "one kernel holds both stages");

    /* The interpreter neither fuses nor tiles, so it is the judge. */
    run(cx, TL_OPTIONS(.device = TL_DEVICE_REFERENCE), soft, sharp);

    options.schedule = take_steps(cx, "", "With no steps, the first stage is stored whole");
    check(cx, &options, false, soft, sharp);

    options.schedule = take_steps(cx, by_hand, "By hand, it is computed for each tile");
    check(cx, &options, true, soft, sharp);

    /* The automatic schedule does the same, and adds threads and vectors. In its loops, look for
     * the interior of a row, whose loads are plain: only the ends pay for the border. */
    options.schedule = NULL;
    print_stage(cx, TL_STAGE_SCHEDULE, "The automatic schedule");
    print_stage(cx, TL_STAGE_LOOPS, "Its loops");
    check(cx, &options, true, soft, sharp);
    tl_context_free(cx);

    const char *path = argc == 2 ? argv[1] : "unsharp.pgm";
    if (!write_side_by_side(path, soft, sharp)) {
        perror(path);
        return EXIT_FAILURE;
    }
    printf("%s shows the picture before and after.\n", path);
    return EXIT_SUCCESS;
}
