"""The same program as `leukemia-tf predict`."""

import sys

from leukemia_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["predict", *sys.argv[1:]]))
