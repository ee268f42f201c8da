"""The same as `stylegan2ada-bmc projector`."""

from stylegan2ada_bmc.cli import projector

if __name__ == "__main__":
    projector()
