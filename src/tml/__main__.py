"""`python -m tml`: transfer on the handwritten digits that ship with scikit-learn."""

from tml._demo import main

main()
