"""What is shipped, run as users run it. CI has no time for the guests with a disk or for a new Debian."""
import os

if os.environ.get("CI"):
    collect_ignore = ["test_debian12.py", "test_containers.py", "test_fresh_debian.py", "test_image.py"]
