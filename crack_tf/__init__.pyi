from . import data, inspection, layers, losses, metrics, models, plots, report, serving, training
from .api import classify, detect, inspect
from .image.io import PhotoError
from .inference.defects import Defect
from .inspection.classification import Classification
from .inspection.detection import Detection
from .inspection.results import Result
from .measurement.cracks import Crack
from .measurement.measure import measure
from .measurement.scale import Scale
from .models import load_pretrained
from .report.changes import Comparison, CrackChange
from .report.compare_surveys import compare
from .serving import export

__version__: str
__all__ = [
    "Classification",
    "Comparison",
    "Crack",
    "CrackChange",
    "Defect",
    "Detection",
    "PhotoError",
    "Result",
    "Scale",
    "classify",
    "compare",
    "data",
    "detect",
    "export",
    "inspect",
    "inspection",
    "layers",
    "load_pretrained",
    "losses",
    "measure",
    "metrics",
    "models",
    "plots",
    "report",
    "serving",
    "training",
]
