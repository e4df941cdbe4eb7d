from tuirunner.cli.main import main

main()
