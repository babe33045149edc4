from .ledger_core import DEFAULT_LOSS as DEFAULT_LOSS
from .ledger_core import Grade as Grade
from .pace import DELAY_MEMORY as DELAY_MEMORY
from .pace import Age as Age
from .pace import as_age as as_age
from .pending import Entry as Entry
