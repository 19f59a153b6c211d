import configparser
from pathlib import Path

ROOT = Path(__file__).parents[1]


def test_setup_lists_every_package_directory_and_data_suffix():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    files = [
        path.relative_to(ROOT)
        for path in ROOT.glob("crack_tf/**/*.*")
        if "__pycache__" not in path.parts
    ]
    packages = {".".join(path.parent.parts) for path in files}
    patterns = [pattern.strip() for pattern in setup["options.package_data"]["*"].split(",")]

    assert packages <= set(setup["options"]["packages"].split())
    assert [path for path in files if not any(map(path.match, ["*.py", *patterns]))] == []
