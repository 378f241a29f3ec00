import sys

from voisin.cli import main

sys.exit(main())
