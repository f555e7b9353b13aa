from rocm_ci.cli import main

main()
