from oczy.cli import main

if __name__ == "__main__":  # a local Dask worker imports this module again
    main()
