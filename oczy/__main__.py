from oczy.cli import main

main()
