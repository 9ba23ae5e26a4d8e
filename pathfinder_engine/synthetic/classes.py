"""What a voxel of generated tissue can be."""

from enum import IntEnum


class TissueClass(IntEnum):
    """The values of a class volume, in which 0 is extracellular space."""

    AXON = 1
    DENDRITE = 2
    SOMA = 3
    NUCLEUS = 4
    ASTROCYTE = 5
    MICROGLIA = 6
    VESSEL = 7
    MYELINATED_AXON = 8
    MYELIN = 9


CLASS_NAMES = tuple(member.name.lower() for member in TissueClass)
