"""The same program as `leukemia-tf audit`."""

import sys

from leukemia_tf.cli.main import main

if __name__ == "__main__":
    sys.exit(main(["audit", *sys.argv[1:]]))
