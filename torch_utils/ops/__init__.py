"""NVIDIA's op modules, over this package's kernels. Their `impl` arguments are taken and make no difference."""
