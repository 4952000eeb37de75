"""The command line: parse, call a stage, print. Imports nothing heavy."""
