import sys

from polywise.cli import main

sys.exit(main())
