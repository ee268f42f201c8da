"""The same as `stylegan2ada-bmc style_mixing`."""

from stylegan2ada_bmc.cli import style_mixing

if __name__ == "__main__":
    style_mixing()
