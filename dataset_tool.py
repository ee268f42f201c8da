"""The same as `stylegan2ada-bmc dataset_tool`."""

from stylegan2ada_bmc.cli import dataset_tool

if __name__ == "__main__":
    dataset_tool()
