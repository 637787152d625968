"""`python -m tml`: the library beside logistic regression and cosine search."""

from tml._demo import main

main()
