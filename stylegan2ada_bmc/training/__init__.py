"""From flags to a finished run: settings.py, plan.py, launch.py, loop.py, trainer.py, phases.py."""
