#!/usr/bin/env bash
# Does "./host 1 <requests" on one of Bochs's CPUs. The host must be linked statically.
#
#     run.sh CC BOCHS MODEL
set -euo pipefail
here=$(dirname "$0")

"$1" -O1 -ffreestanding -fno-pie -fno-stack-protector -mgeneral-regs-only -c "$here"/{boot.S,linux.c}
ld -T "$here/rom.ld" boot.o linux.o -o rom

# Debian's Bochs starts in its debugger, and ends with an error even when it is asked to.
: >printed
printf 'continue\nquit\n' >commands
MODEL=$3 TERM=dumb timeout -s KILL 30 "$2" -q -f "$here/bochsrc" -rc commands \
    </dev/null >console 2>&1 || true
cat printed
status=$(sed -n 's/^exit status \([0-9]\)$/\1/p' console)
[[ $status == 0 ]] || cat console >&2
exit "${status:-125}"
