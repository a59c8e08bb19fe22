from trenches.cli import main

main()
