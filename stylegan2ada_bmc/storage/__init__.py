"""Files: writing them safely, downloading them, and reading them without running anything."""
