"""The placelab command."""

import os
import signal
import sys

from placelab import _core, _program


def main() -> None:
    # Python's own handlers would wait for the command to end.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    sys.exit(_core.main([b"placelab", *map(os.fsencode, sys.argv[1:])], _program.handle))


if __name__ == "__main__":
    main()
