"""The machine and the processes on it: devices, signals and the console."""
