"""Reading images and labels. Only loader.py needs torch."""
