"""The same program as `leukemia-tf demo`."""

import sys

from leukemia_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["demo", *sys.argv[1:]]))
