from playbus.cli import main

main()
