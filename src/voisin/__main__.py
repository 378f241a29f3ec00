import sys

from voisin.cli import run

sys.exit(run())
