"""The `nestrnn` command: the C++ program, and `convert`, which needs Python."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Runs the command line."""
    if sys.argv[1:2] == ["convert"]:
        from ._convert_command import convert

        sys.exit(convert(sys.argv[2:]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and a program inherits that
    os.execv(Path(__file__).with_name("nestrnn"), ["nestrnn", *sys.argv[1:]])


if __name__ == "__main__":
    main()
