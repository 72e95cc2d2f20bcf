"""The same program as `leukemia-tf export`."""

import sys

from leukemia_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["export", *sys.argv[1:]]))
