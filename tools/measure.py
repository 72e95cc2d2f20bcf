"""The same program as `leukemia-tf measure`."""

import sys

from leukemia_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["measure", *sys.argv[1:]]))
