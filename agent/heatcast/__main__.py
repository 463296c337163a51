from heatcast.cli.main import main

main()
