"""The options of the commands that measure, each declared once.

`--help` reads them, so nothing here may import a slow library before a value is parsed.
"""
