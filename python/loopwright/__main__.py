"""The `loopwright` command, which is a program of its own inside the package."""

import os
import signal
import sys


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec would too.
        signal.signal(number, signal.SIG_DFL)
    os.execv(
        os.path.join(os.path.dirname(__file__), "bin", "loopwright"), ["loopwright", *sys.argv[1:]]
    )


if __name__ == "__main__":
    main()
