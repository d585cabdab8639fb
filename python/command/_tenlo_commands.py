"""The wheel's commands. They are outside the package, so that they start without NumPy."""

import os
import signal
import sys
from typing import NoReturn

PREFIX = os.path.join(os.path.dirname(os.path.abspath(__file__)), "tenlo")


def tenlo() -> NoReturn:
    # Python ignores these, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(f"{PREFIX}/bin/tenlo", ["tenlo", *sys.argv[1:]])


def config() -> None:
    import argparse  # here, since it would slow the other command's start

    parser = argparse.ArgumentParser(
        "tenlo-config", description="Prints what a C host needs to use the library of this wheel."
    )
    for option, answer, meaning in [
        ("--cflags", f"-I{PREFIX}/include", "the compiler's flags"),
        ("--libs", f"-L{PREFIX}/lib -Wl,-rpath,{PREFIX}/lib -ltenlo -lm", "the linker's flags"),
        ("--prefix", PREFIX, "the folder of include/ and lib/, for CMAKE_PREFIX_PATH"),
    ]:
        parser.add_argument(
            option, action="append_const", dest="answers", const=answer, help=meaning
        )
    print(*parser.parse_args().answers or parser.error("an option is needed"))
