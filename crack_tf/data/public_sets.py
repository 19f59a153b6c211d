"""The public datasets that `download` offers, with their sources, terms and credits."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Archive:
    """One commit of a GitHub repository that holds all or part of a dataset.

    Attributes:
        repository: As `owner/name`.
        commit: Pinned, so that everyone gets the same files.
        path_map: From a regular expression of repository paths to their destination. The first
            match applies. A file with no match, or with the destination `None`, is skipped.
    """

    repository: str
    commit: str
    path_map: dict[str, str | None]


@dataclass(frozen=True)
class PublicSet:
    """A third-party dataset.

    Attributes:
        credit: Its authors.
        terms: Its license terms.
        archives: The repositories that it is assembled from.
        sha256: The `compute_digest` of its files. GitHub's archives are not byte-stable.
    """

    credit: str
    terms: str
    archives: tuple[Archive, ...]
    sha256: str


FILE_NAME = r"([^/\\:]+\.(?:jpg|png|txt))"  # Excludes path traversal.

# DeepCrack has no validation split. These 25 training images are held out, as for shipped models.
DEEPCRACK_VAL = r"((?:111(?:21|23|24|39|64|79|89)|IMG(?:16|17|49|56))(?:-\d+)?\.(?:jpg|png))"
# Crack500's four test images that have no mask.
CRACK500_UNLABELED = r"20160307_164143_641_(?:1|361|721|1081)\.jpg"
ROBOFLOW_DIRECTORY = r"segmentation_model/Spalling and exposed rebar\.v1i\.yolov8"

PUBLIC_SETS = {
    "deepcrack": PublicSet(
        credit="DeepCrack: Liu, Yao, Lu, Xie and Li, Neurocomputing 2019.",
        terms="Non-commercial research and education only.",
        archives=(
            Archive(
                "jklimack/CrackSegmentation",
                "f7aac202f76050bb71c0cf0dbc1f51e222b0ead9",
                {
                    f"DeepCrack/train_img/{DEEPCRACK_VAL}": r"val/images/\1",
                    f"DeepCrack/train_lab/{DEEPCRACK_VAL}": r"val/masks/\1",
                    f"DeepCrack/(train|test)_img/{FILE_NAME}": r"\1/images/\2",
                    f"DeepCrack/(train|test)_lab/{FILE_NAME}": r"\1/masks/\2",
                },
            ),
        ),
        sha256="864c732e1de498e93a37acd5df8b5016cf69442b104a9457f82ebe69522bbff7",
    ),
    "crack500": PublicSet(
        credit="Crack500: Yang et al., IEEE T-ITS 2019.",
        terms="None were found. Ask its authors before any commercial use.",
        archives=(
            Archive(
                "guoguolord/CrackDataset",
                "e19d7110af25c79ecd0e137cfa1ad3a858a66c8d",
                {  # This copy's `val` was taken from the official training split.
                    f"crack500/(?:train|val)/{FILE_NAME}": r"train/images/\1",
                    f"crack500/(?:label|val_label)/{FILE_NAME}": r"train/masks/\1",
                },
            ),
            Archive(
                "duanweiwe/MedT_Crack_Seg",
                "7b08ea970c113b3416c835d6639e346a12ed94b2",
                {
                    f"CRACK500/test/img/{CRACK500_UNLABELED}": None,
                    f"CRACK500/(val|test)/img/{FILE_NAME}": r"\1/images/\2",
                    f"CRACK500/(val|test)/labelcol/{FILE_NAME}": r"\1/masks/\2",
                },
            ),
        ),
        sha256="c111d952fead9c50a4ed1c55bc10c5ad18630ae70d7a102a4c09c3f799cd4a53",
    ),
    "metu": PublicSet(
        credit="METU: Özgenel 2019, doi 10.17632/5y9wdsg2zt.2.",
        terms="CC BY 4.0, as third parties report it.",
        archives=(
            Archive(
                "cilab-ufersa/surface_crack_detection",
                "38a83e7ea28f1d013241fcdf07f134c3ba175375",
                {f"dataset/(Positive|Negative)/{FILE_NAME}": r"\1/\2"},
            ),
        ),
        sha256="ffd58e5fdcafea96347ca4b20441a5bc33d60efe058bad99e6ee451abfb60ce5",
    ),
    "sdnet2018": PublicSet(
        credit="SDNET2018: Maguire, Dorafshan and Thomas 2018.",
        terms="CC BY 4.0, as third parties report it.",
        archives=(
            Archive(
                "hammer-pp/Structural-Defects-Network-MLOps",
                "2473594d5a9ae30d9d3310474dbdcb9df651f343",
                {f"Dataset/(Decks|Pavements|Walls)/(Cracked|Non-cracked)/{FILE_NAME}": r"\1/\2/\3"},
            ),
        ),
        sha256="417f24e2b1edb475249a615e7b225fb95a73e3a5b69ee2688701f0f551c46d45",
    ),
    "spalling_rebar": PublicSet(
        credit="Spalling and exposed rebar: Roboflow Universe, spalling-and-exposed-rebar-ttsjj.",
        terms="CC BY 4.0, by the uploader's word.",
        archives=(
            Archive(
                "prashantyd781-max/site-health-monitoring",
                "a0a981e9c3e5db4dd936918a1a5638d0c6f66082",
                {
                    rf"{ROBOFLOW_DIRECTORY}/data\.yaml": "data.yaml",
                    f"{ROBOFLOW_DIRECTORY}/valid/(images|labels)/{FILE_NAME}": r"val/\1/\2",
                    f"{ROBOFLOW_DIRECTORY}/(train|test)/(images|labels)/{FILE_NAME}": r"\1/\2/\3",
                },
            ),
        ),
        sha256="4bbc7a212f2b5a2cecbe9eb5e1568b55142a014402163460ac53c8dd1431ee97",
    ),
}
