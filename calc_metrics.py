"""The same as `stylegan2ada-bmc calc_metrics`."""

from stylegan2ada_bmc.cli import calc_metrics

if __name__ == "__main__":
    calc_metrics()
