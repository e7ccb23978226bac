"""`python -m momentd_train`, which is how torchrun starts it."""

import sys

from momentd_train.cli import main

sys.exit(main())
