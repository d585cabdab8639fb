/* How a cubin carries its source from the stand-in NVRTC to the stand-in driver.
 *
 * The real cubin is followed by two strings: the architecture, such as "sm_90a", and the source. A
 * mark in the padding of the ELF header says where they start, so the image is still a valid cubin.
 */
#ifndef TL_STANDIN_IMAGE_H
#define TL_STANDIN_IMAGE_H

#include <elf.h>
#include <stdint.h>
#include <string.h>

#define TL_EMU_MARK "src"
enum { TL_EMU_MARK_BYTES = 3, TL_EMU_OFFSET_AT = EI_PAD + TL_EMU_MARK_BYTES };

static inline void tl_emu_image_mark(char *image, uint32_t cubin_bytes)
{
    memcpy(image + EI_PAD, TL_EMU_MARK, TL_EMU_MARK_BYTES);
    memcpy(image + TL_EMU_OFFSET_AT, &cubin_bytes, sizeof cubin_bytes);
}

/* The first of the two strings, or NULL if the image has no mark. */
static inline const char *tl_emu_image_strings(const char *image)
{
    if (strncmp(image, ELFMAG, SELFMAG) || memcmp(image + EI_PAD, TL_EMU_MARK, TL_EMU_MARK_BYTES))
        return NULL;
    uint32_t cubin_bytes;
    memcpy(&cubin_bytes, image + TL_EMU_OFFSET_AT, sizeof cubin_bytes);
    return image + cubin_bytes;
}

#endif
