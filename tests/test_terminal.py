import pytest

from parfocal.cli import main

pytestmark = pytest.mark.usefixtures("in_process")

SOURCE = r"""
    def train(config):
        if config["x"]:
            raise ValueError("\x1b]0;title\x07")
        yield {"loss": 1, "a\x1b[2J": 2}
"""


def test_commands_escape_control_characters(write_search, capsys):
    path = write_search(SOURCE, r'"b\u009b" = { grid = ["\u001b[31m"] }')
    main(["run", str(path)])
    capsys.readouterr()  # The in-process worker has printed its log here too.
    for arguments in (
        ["show", "runs/toy"],
        ["run", str(path), "--dry-run"],
        ["rerun", "runs/toy", "0"],
        ["show", "absent\x1b[2J"],
    ):
        main(arguments)
        printed = "".join(capsys.readouterr())
        assert r"\x1b[" in printed
        assert not {"\x1b", "\x07", "\x9b"} & set(printed)
