from vqar_cli.main import main

main()
