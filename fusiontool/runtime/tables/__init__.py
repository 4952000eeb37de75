"""Read tables as people save them, and write tables that spreadsheets cannot run."""
