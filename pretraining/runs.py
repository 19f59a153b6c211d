"""The data mixtures and hyperparameters of the runs."""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Run:
    """One training run.

    Attributes:
        objective: A key of `objectives.LOSSES`.
        mixture: For each set, its fraction of the crops and its style in `samples.build_sample`.
        crack_fraction: Fraction of the crops of a cracked image that are centered near a crack.
        mined_fraction: Fraction of the other crops that are centered near a false positive.
        close_up_fraction: Fraction of the crops that are magnified 1.7 to 4 times.
        marker_fraction: Fraction of the crops that get a generated marker line.
        frozen_prefixes: Layers whose names start with these are not trained.
    """

    objective: str
    mixture: dict[str, tuple[float, str]]
    crop_px: int
    batch_size: int
    learning_rate: float
    crack_fraction: float = 0.6
    mined_fraction: float = 0.6
    close_up_fraction: float = 0.04
    marker_fraction: float = 0.05
    frozen_prefixes: tuple[str, ...] = ()


FAST_UNET = Run(
    objective="segmenter",
    mixture={
        "bridges": (0.29, "tight"),
        "deepcrack": (0.17, "tight"),
        "uav75": (0.11, "thin"),
        "tunnel": (0.12, "tight"),
        "cracksc": (0.03, "tight"),
        "walls": (0.05, "loose"),
        "crack_polygons": (0.02, "loose"),
        "sound": (0.05, "tight"),
        "tunnel_sound": (0.09, "tight"),
        "synthetic": (0.04, "tight"),
        "masonry": (0.03, "tight"),
    },
    crop_px=256,
    batch_size=12,
    learning_rate=1e-3,
    frozen_prefixes=("conv_stem", "blocks_0_0"),
)
VERIFIER = Run(
    objective="verifier",
    mixture={
        "bridges": (0.33, "tight"),
        "deepcrack": (0.05, "tight"),
        "uav75": (0.08, "thin"),
        "tunnel": (0.12, "tight"),
        "cracksc": (0.02, "tight"),
        "walls": (0.05, "loose"),
        "binet": (0.07, "model"),
        "sound": (0.06, "tight"),
        "tunnel_sound": (0.17, "tight"),
        "synthetic": (0.03, "tight"),
        "masonry": (0.02, "tight"),
    },
    crop_px=384,
    batch_size=16,
    learning_rate=1.2e-3,
    crack_fraction=0.45,
    mined_fraction=0.8,
    frozen_prefixes=("conv_stem", "blocks_0_0"),
)
# The first run sees few wide cracks, and takes them for gaps.
VERIFIER_SECOND = replace(
    VERIFIER,
    mixture=VERIFIER.mixture
    | {"bridges": (0.26, "tight"), "deepcrack": (0.08, "tight"), "binet": (0.11, "model")},
    learning_rate=8e-4,
    close_up_fraction=0.12,
    frozen_prefixes=("conv_stem", "blocks_0", "blocks_1"),
)
# The papers' U-Nets are for close-ups.
IMPROVED_UNET = Run(
    objective="segmenter",
    mixture={
        "deepcrack": (0.47, "tight"),
        "uav75": (0.03, "thin"),
        "bridges": (0.15, "tight"),
        "sound": (0.27, "tight"),
        "tunnel_sound": (0.08, "tight"),
    },
    crop_px=192,
    batch_size=8,
    learning_rate=3e-4,
    crack_fraction=0.8,
)
SQUEEZENET = Run(
    objective="classifier",
    mixture={
        "sdnet_cracked": (0.23, "patch"),
        "sdnet_sound": (0.25, "patch"),
        "metu_cracked": (0.05, "patch"),
        "metu_sound": (0.04, "patch"),
        "bridges": (0.32, "tight"),
        "uav75": (0.04, "thin"),
        "deepcrack": (0.03, "tight"),
        "sound": (0.02, "tight"),
        "tunnel_sound": (0.02, "tight"),
    },
    crop_px=224,
    batch_size=32,
    learning_rate=3e-4,
    mined_fraction=0.3,
)

RUNS = {
    "fast_unet": FAST_UNET,
    "verifier": VERIFIER,
    "verifier_second": VERIFIER_SECOND,
    "improved_unet": IMPROVED_UNET,
    "st_unet": IMPROVED_UNET,
    "squeezenet": SQUEEZENET,
}
