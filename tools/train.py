"""The same program as `leukemia-tf train`."""

import sys

from leukemia_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
