/* A ROM of 2 MiB, which boot.S copies to just below where a static program is linked. */
OUTPUT_FORMAT(binary)
SECTIONS
{
    image = 0x200000;
    .rom image : {
        *(.text*) *(.rodata*) *(.data*) *(.bss*)
        . = 0x200000 - 0x100;
        *(.reset)
    }
    /DISCARD/ : { *(*) }
}
