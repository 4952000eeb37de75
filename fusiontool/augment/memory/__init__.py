"""The model inside a program: tables in and out, and no files."""
