"""The same as `stylegan2ada-bmc train`."""

from stylegan2ada_bmc.cli import train

if __name__ == "__main__":
    train()
