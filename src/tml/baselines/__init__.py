"""The methods that the two papers compare against. Only `ITML` and `LDML` read the target's labels."""

from tml.baselines._cdml import CDML
from tml.baselines._gfk import GFK
from tml.baselines._itml import ITML
from tml.baselines._jda import JDA, TCA
from tml.baselines._ldml import LDML
from tml.baselines._msda import MSDA

__all__ = ["CDML", "GFK", "ITML", "JDA", "LDML", "MSDA", "TCA"]
