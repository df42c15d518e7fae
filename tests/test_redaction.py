import json
import sys
from pathlib import Path

import pytest

import parfocal
from parfocal.cli import main
from parfocal.redaction import redact_text
from parfocal.secret_store import SecretStore

SECRET = "Zq8xLEAK41"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("no postgresql://me:p@ss@db/runs here", "no postgresql://db/runs here"),
        ("s3://AKIA:se/cr+et@bucket/out", "s3://bucket/out"),
        ("https://h/f?X-Amz-Signature=0abc9&part=1", "https://h/f?X-Amz-Signature=***&part=1"),
        ("host=db password=hunter2 user=me", "host=db password=*** user=me"),
        ("Server=db;Pwd=hunter;AccountKey=abc==", "Server=db;Pwd=***;AccountKey=***"),
        ("train --api-key abc --lr 1", "train --api-key *** --lr 1"),
        ('{"client_secret": "a b", "id": "c"}', '{"client_secret": "***", "id": "c"}'),
        ("Authorization: Bearer abc", "Authorization: ***"),
        ("curl -u me:hunter2 -H 'X-Token: Zq8xLEAK41'", "curl -u *** -H 'X-Token: ***'"),
        ("me:hunter2@tcp(host)/db", "me:***@tcp(host)/db"),
        ("login with hf_" + "a1" * 17, "login with ***"),
    ],
)
def test_redact_text_removes_secrets(text, expected):
    assert redact_text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "http://h:5000/@me/a?keypoints=4",
        "acc@1 and key=3",
        "data.h5?key=small",
        "abfss://train@account.dfs.core.windows.net/images",
        "ssh://git@host/repository",
        "SyntaxError: unexpected token: foo",
        "KeyError: 'api_key'",
    ],
)
def test_redact_text_keeps_ordinary_text(text):
    assert redact_text(text) == text


@pytest.mark.parametrize(
    "name",
    [
        *("token", "wandb_token", "GITHUB_TOKEN", "vault_token", "passwd", "dbPassword", "db_pass"),
        *("private_key", "openai_key", "stripe_key", "X-API-Key", "Authorization", "cookie"),
        *("hf_token_read", "token_hf", "tokens", "key_openai", "bearer", "image_service_token"),
    ],
)
def test_value_with_secret_name_is_masked_at_any_depth(name):
    value = {"outer": [{name: SECRET}], "arguments": [f"--{name}", SECRET]}
    assert SECRET not in json.dumps(SecretStore().redact_value("client", value))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("token", "cls"),
        ("pad_token", "<pad>"),
        ("eos_token", "END"),
        ("tokenizer", "gpt2"),
        ("max_tokens", 4096),
        ("label_key", "fine_label"),
        ("monitor_key", "val/loss"),
        ("secret_size", 2048),
        ("password_file", "/run/db"),
        ("forward_pass", "fused"),
        ("author", "Ada"),
        ("metric_key", "val/mAP_top5"),
        ("layer_key", "layer4.1.conv2"),
        ("s3_key", "datasets/cifar10/train.npz"),
        ("sos_token", "SOS"),
        ("filter_pass", "low"),
        ("file_pat", "*.csv"),
    ],
)
def test_ordinary_value_stays_readable(name, value):
    assert SecretStore().redact_value(name, value) == value


@pytest.mark.usefixtures("in_process")
def test_trials_get_real_values_and_no_stored_copy_has_them(write_search):
    source = """
        import json
        from pathlib import Path
        def train(config):
            with Path(__file__).with_name("received").open("a") as file:
                print(json.dumps(config), file=file)
            print(config)
            if config["x"]:
                raise ValueError(f"cannot log in with {config['api_key']}")
            yield {"loss": 1}
    """
    tables = f"""
        api_key = {{ grid = ["{SECRET}a", "{SECRET}b"] }}
        token = {{ grid = ["cls", "gem"] }}
        [fixed]
        train_url = "https://a:{SECRET}c@host/images"
        val_url = "https://b:{SECRET}d@host/images"
        db_password = "{SECRET}\\\\e"  # password = {SECRET}f
        hf_token = '{SECRET}g'
    """
    results = parfocal.run(write_search(source, tables), set={"hf_token": f"{SECRET}h"})

    fixed = {"train_url": f"https://a:{SECRET}c@host/images", "db_password": f"{SECRET}\\e"}
    fixed |= {"val_url": f"https://b:{SECRET}d@host/images", "hf_token": f"{SECRET}h"}
    assert list(map(json.loads, Path("received").read_text().splitlines())) == [
        fixed | {"x": x, "api_key": SECRET + key, "token": token}
        for x in (0, 1)
        for key in "ab"
        for token in ("cls", "gem")
    ]
    assert len({repr(trial.config) for trial in results.trials}) == 8
    assert {trial.config["token"] for trial in results.trials} == {"cls", "gem"}
    assert results.trials[-1].error == "ValueError: cannot log in with ***"
    assert SECRET not in str(results.table().to_pylist())
    for file in filter(Path.is_file, Path("runs").rglob("*")):
        assert SECRET.encode() not in file.read_bytes(), file


@pytest.mark.usefixtures("in_process")
def test_resume_accepts_rotated_key_and_rejects_reordered_choices(write_search):
    def run_search(first, second, password):
        tables = f"api_key = {{ grid = {[first, second]} }}\n[fixed]\npassword = '{password}'"
        return parfocal.run(write_search("def train(config):\n    yield {'loss': 1}", tables))

    assert run_search("a1", "b2", "old").table() == run_search("a1", "b2", "new").table()
    with pytest.raises(parfocal.InputError, match="the secret values of api_key changed"):
        run_search("b2", "a1", "new")


@pytest.mark.usefixtures("in_process")
def test_resume_command_has_no_secret(write_search, monkeypatch, capsys):
    path = write_search("def train(config):\n    raise KeyboardInterrupt\n    yield")
    arguments = ["run", str(path), "--set", f"wandb_token={SECRET}'s", f"--set=passwd={SECRET}"]
    monkeypatch.setattr(sys, "argv", ["parfocal", *arguments])
    assert main(arguments) == 130
    assert capsys.readouterr().err.endswith(
        "--set 'wandb_token=***wandb_token' '--set=passwd=***passwd'\n"
    )
    assert main(["run", str(path), "--set", "passwd=***passwd"]) == 2


@pytest.mark.usefixtures("in_process")
def test_resume_rejects_change_of_masked_value_that_may_be_ordinary(write_search):
    path = write_search("def train(config):\n    yield {'loss': 1}")
    parfocal.run(path, set={"token": "unigram"})
    with pytest.raises(parfocal.InputError, match="values of token changed"):
        parfocal.run(path, set={"token": "byte"})
