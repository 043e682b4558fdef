from xybern.cli import main

main()
