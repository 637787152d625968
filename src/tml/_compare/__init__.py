"""`tml.compare`: did transfer help on this data?"""
