"""`python -m autogen_policies` is the `autogen-policies` command."""

from .cli import main

if __name__ == "__main__":
    main(prog_name="autogen-policies")
