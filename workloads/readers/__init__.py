"""One module or package for each foreign format. A new one is listed in formats.py."""
