from smearflow.cli import main

main()
