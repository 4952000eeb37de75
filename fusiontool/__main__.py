from fusiontool.cli.main import main

main()
