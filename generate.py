"""The same as `stylegan2ada-bmc generate`."""

from stylegan2ada_bmc.cli import generate

if __name__ == "__main__":
    generate()
