from granusense.cli import main

main()
