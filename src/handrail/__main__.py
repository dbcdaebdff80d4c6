from handrail.shells.cli import main

main()
