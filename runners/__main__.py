"""`python -m runners` is `spacewar`, for launchers such as torchrun."""

from runners.cli import main

main()
