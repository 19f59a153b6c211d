"""Arguments of `train` and `evaluate`."""

from crack_tf_launcher.data import add_label_options
from crack_tf_launcher.subcommands import Subcommands, add_command


def add_commands(commands: Subcommands) -> None:
    train = add_command(
        commands, "train", "train a model by a recipe; repeat the command to resume"
    )
    train.add_argument(
        "recipe", metavar="RECIPE", help="a built-in recipe, a TOML file or a run.json"
    )
    train.add_argument("--data", nargs="+", required=True, metavar="DIR", help="datasets")
    train.add_argument("--out", required=True, metavar="DIR", help="the run's directory")
    devices = train.add_mutually_exclusive_group()
    devices.add_argument("--mirrored", action="store_true", help="divide each batch among all GPUs")
    devices.add_argument(
        "--multi-worker", action="store_true", help="train on the machines listed in TF_CONFIG"
    )
    devices.add_argument("--jax", action="store_true", help="train on Keras's JAX backend")
    overrides = train.add_argument_group("recipe overrides")
    overrides.add_argument("--start-from", metavar="MODEL", help="a model to fine-tune")
    overrides.add_argument("--minutes", type=float, metavar="X", help="a wall-clock budget")
    overrides.add_argument("--learning-rate", type=float, metavar="X")
    for name in ("--epochs", "--steps-per-epoch", "--batch-size", "--crop-px", "--seed"):
        overrides.add_argument(name, type=int, metavar="N")
    overrides.add_argument("--precision", help="auto, float32, mixed_float16 or mixed_bfloat16")

    evaluate = add_command(commands, "evaluate", "score a model on labeled photos")
    evaluate.add_argument("model", metavar="MODEL", help="a shipped model or a .keras file")
    evaluate.add_argument("--data", required=True, metavar="DIR", help="one split of a dataset")
    evaluate.add_argument("--split", choices=("train", "val", "test", "all"), help="a split of DIR")
    evaluate.add_argument("--sheet", metavar="FILE.png", help="plot a classifier's worst errors")
    evaluate.add_argument("--tile-px", type=int, metavar="N", help="run a detector on tiles too")
    evaluate.add_argument("--verifier", default="auto", help="as in `inspect`")
    evaluate.add_argument("--json", action="store_true", help="print JSON")
    evaluate.add_argument(
        "--raw", action="store_true", help="threshold at 0.5, without post-processing"
    )

    add_label_options(train)
    add_label_options(evaluate)
