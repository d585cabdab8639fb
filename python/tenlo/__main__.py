"""`python -m tenlo` is the tenlo command, for an environment that is not on PATH."""

from _tenlo_commands import tenlo

if __name__ == "__main__":
    tenlo()
