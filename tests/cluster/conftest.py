import pytest
import slurm_site

PARTITIONS = """
PartitionName=whole Nodes=node0 PriorityTier=1 OverSubscribe=EXCLUSIVE
PartitionName=graceful Nodes=node0 PriorityTier=1 GraceTime=15
PartitionName=brief Nodes=node0 PriorityTier=1 MaxTime=30
"""


@pytest.fixture(scope="module")
def slurm():
    """A real one-node SLURM on loopback: two cores of two threads, two fake GPUs, arrays of two tasks."""
    with slurm_site.started(THREADS=2, MAX_ARRAY_SIZE=2, EXTRA_CONF=PARTITIONS) as folder:
        yield folder


@pytest.fixture
def empty_queue(slurm):
    yield
    if arrays := set(slurm_site.queue("%F")):
        slurm_site.ask("scancel", *arrays)
    slurm_site.drain()
