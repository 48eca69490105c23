"""Lets torchrun and `python -m biasaudit` start the command line."""

from biasaudit.cli import main

if __name__ == "__main__":
    main(prog_name="biasaudit")
