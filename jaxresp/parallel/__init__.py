"""Spreading a batch of work over cores, devices and processes."""

from ._devices import aligned_zeros as aligned_zeros
from ._devices import backend as backend
from ._devices import collect as collect
from ._devices import deal as deal
from ._devices import device_count as device_count
from ._devices import device_memory as device_memory
from ._devices import filling as filling
from ._devices import home_device as home_device
from ._devices import host_device as host_device
from ._devices import local_devices as local_devices
from ._devices import on_cpu as on_cpu
from ._devices import per_device as per_device
from ._devices import replicate as replicate
from ._devices import shard as shard
from ._devices import shares as shares
from ._devices import spread as spread
from ._devices import spread_batch as spread_batch
from ._processes import agreed as agreed
from ._processes import gather as gather
from ._progress import progress as progress
