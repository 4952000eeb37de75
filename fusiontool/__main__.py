from fusiontool.cli.main import app

app(prog_name="fusiontool")
