from ._cross_map import cross_map as cross_map
from ._discover import answer as answer
from ._discover import discover as discover
from ._granger import granger as granger
from ._neural import neural_granger as neural_granger
from ._question import GraphQuestion as GraphQuestion
from ._question import Links as Links
from ._transfer_entropy import transfer_entropy as transfer_entropy
