"""The VM tier borrows the system tests' helpers."""
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "system"))
