/* Joins the runtime into one small object, which keeps only what entries.c calls. */
EXTERN(tl_aot_load tl_device_wait tl_dtype_name tl_last_error tl_program_free tl_program_input
       tl_program_output tl_run tl_run_with)

SECTIONS {
    .text 0 : { *(.text .text.*) }
    .rodata 0 : { *(.rodata .rodata.*) }
    .data.rel.ro 0 : { *(.data.rel.ro .data.rel.ro.*) }
    .data 0 : { *(.data .data.*) }
    .bss 0 : { *(.bss .bss.*) }
    /DISCARD/ : { *(.comment) }
}
