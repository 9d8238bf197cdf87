import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from schedlog import api
from support.cli import run_cli
from support.forgery import write_forged
from support.journals import read_events

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/auditing.md").read_text(encoding="utf-8")
SCRIPT = ROOT / "examples/check_chain.py"


@pytest.fixture(scope="module")
def keys(tmp_path_factory, good_log):
    folder = tmp_path_factory.mktemp("keys")
    for command in [
        "genpkey -algorithm ed25519 -out key.pem",
        "genpkey -algorithm ed25519 -out other.pem",
        "genpkey -algorithm ed25519 -aes256 -pass pass:secret -out encrypted.pem",
        "genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out ec.pem",
        "pkey -in key.pem -pubout -out public.pem",
        "pkey -in other.pem -pubout -out other-public.pem",
        "pkey -in ec.pem -pubout -out ec-public.pem",
    ]:
        subprocess.run(["openssl", *command.split()], cwd=folder, check=True)
    run_cli("seal", good_log, "--key", folder / "key.pem", "--out", folder / "monday.seal", expect=0)
    return folder


def verify(log, keys, *options, seal="monday.seal", key="public.pem", expect):
    return run_cli("verify", log, "--seal", keys / seal, "--public-key", keys / key, *options, expect=expect)


def test_seals_hold_while_the_log_grows_and_moves(good_log, keys, log_location, tmp_path):
    early = write_forged(tmp_path / "early", read_events(good_log)[:5])
    with api.open_log(early) as log:
        seal = log.seal(keys / "other.pem", tmp_path / "early.seal")
    run_cli("copy", good_log, log_location, expect=0)
    more = ["--seal", tmp_path / "early.seal", "--public-key", keys / "other-public.pem", "--json"]
    report = verify(log_location, keys, *more, expect=0).json
    assert [(each["outcome"], each["seq"]) for each in report["seals"]] == [
        ("passed", report["events"]),
        ("passed", seal.seq),
    ]


@pytest.mark.parametrize("options", [[], ["--chain-only"]])
@pytest.mark.parametrize("fault", ["cut short", "rewritten at or before", "another log"])
def test_a_log_with_a_valid_chain_fails_its_seal(good_log, keys, tmp_path, fault, options):
    cycles = read_events(good_log)
    if fault == "cut short":
        cycles.pop()
    else:
        inputs = [event for cycle in cycles for event in cycle if hasattr(event, "comment")]
        inputs[0 if fault == "another log" else -1].comment = "added later"
    forged = write_forged(tmp_path / "forged", cycles)
    run_cli("verify", forged, *options, expect=3 if options else 0)
    assert fault in verify(forged, keys, *options, expect=1).stdout


def test_a_kept_head_holds_only_for_a_log_that_has_grown(good_log, tmp_path):
    cycles = read_events(good_log)
    early = run_cli("verify", write_forged(tmp_path / "early", cycles[:5]), "--json", expect=0).json
    head, seq = early["head"], early["events"]
    grown = run_cli("verify", good_log, "--head", f" {head.upper()}\r", "--json", expect=0).json
    assert grown["heads"] == [{"head": head, "outcome": "passed", "seq": seq}]
    assert f"#{seq + 1} to #{grown['events']}, which came later" in run_cli("verify", good_log, "--head", head).stdout
    cut = write_forged(tmp_path / "cut", cycles[:4])
    next(event for event in cycles[0] if hasattr(event, "comment")).comment = "added later"
    for log in (cut, write_forged(tmp_path / "rewritten", cycles)):
        assert "cut short or rewritten" in run_cli("verify", log, "--chain-only", "--head", head, expect=1).stdout
    assert "64 hexadecimal digits" in run_cli("verify", good_log, "--head", head[:12], expect=2).stderr


def test_a_directory_stands_for_every_seal_in_it(good_log, keys, tmp_path):
    (seals := tmp_path / "seals").mkdir()
    assert "no *.seal file" in verify(good_log, keys, seal=seals, expect=2).stderr
    for number in range(12):
        (seals / f"{number}.seal").write_text((keys / "monday.seal").read_text())
    report = verify(good_log, keys, seal=seals, expect=0).stdout
    assert re.search("earlier seals +2 passed", report) and report.count(".seal,") == 10
    (seals / "0.seal").write_text((keys / "monday.seal").read_text().replace("seq: ", "seq: 1"))
    assert "0.seal does not hold" in verify(good_log, keys, seal=seals, expect=1).stdout


def test_a_slice_or_a_redacted_copy_says_why_its_sources_seal_fails(good_log, keys, tmp_path):
    first, second, third = (cycle[-1].seq for cycle in read_events(good_log)[:3])
    run_cli("copy", good_log, tmp_path / "slice", "--from", f"#{first + 1}", "--to", f"#{third}", expect=0)
    assert "a seal that ends within it" in verify(tmp_path / "slice", keys, expect=1).stdout
    run_cli("copy", good_log, tmp_path / "redacted", "--to", f"#{second}", "--redact", expect=0)
    assert "No seal of that log holds for the copy" in verify(tmp_path / "redacted", keys, expect=1).stdout


def test_an_emptied_log_fails_its_seal(keys, tmp_path):
    assert "cut short" in verify(write_forged(tmp_path / "empty", []), keys, expect=1).stdout


def test_any_altered_line_or_another_key_is_a_bad_signature(good_log, keys, tmp_path):
    assert "signature is bad" in verify(good_log, keys, key="other-public.pem", expect=1).stdout
    lines = (keys / "monday.seal").read_text().splitlines()
    for index in range(1, len(lines)):
        for replacement in ([], [lines[index].replace(": ", ": 1")]):
            (tmp_path / "altered").write_text("\n".join(lines[:index] + replacement + lines[index + 1 :]))
            assert "signature is bad" in verify(good_log, keys, seal=tmp_path / "altered", expect=1).stdout


def test_files_as_windows_saves_them(good_log, keys, tmp_path):
    for name in ("monday.seal", "public.pem"):
        (tmp_path / name).write_text((keys / name).read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    verify(good_log, tmp_path, expect=0)


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("encrypted.pem", "is encrypted"),
        ("ec.pem", "seals use Ed25519"),
        ("public.pem", "is a public key"),
        ("monday.seal", "not a private key"),
        ("missing.pem", "No such file"),
    ],
)
def test_wrong_private_keys(good_log, keys, tmp_path, key, message):
    assert message in run_cli("seal", good_log, "--key", keys / key, "--out", tmp_path / "out", expect=2).stderr
    assert not (tmp_path / "out").exists()


def test_wrong_files_for_verify(good_log, keys):
    assert "is a private key" in verify(good_log, keys, key="key.pem", expect=2).stderr
    assert "seals use Ed25519" in verify(good_log, keys, key="ec-public.pem", expect=2).stderr
    assert "is not a seal" in verify(good_log, keys, seal="public.pem", expect=2).stderr
    assert "--public-key" in run_cli("verify", good_log, "--seal", keys / "monday.seal", expect=2).stderr
    assert "--seal" in run_cli("verify", good_log, "--public-key", keys / "public.pem", expect=2).stderr


@pytest.mark.parametrize("name", ["key.pem", "monday.seal"])
def test_no_file_is_replaced(good_log, keys, name):
    before = (keys / name).read_bytes()
    assert "exists" in run_cli("seal", good_log, "--key", keys / "key.pem", "--out", keys / name, expect=2).stderr
    assert (keys / name).read_bytes() == before


def test_a_damaged_log_is_not_sealed(damaged_log, keys, tmp_path):
    result = run_cli("seal", damaged_log, "--key", keys / "key.pem", "--out", tmp_path / "out", expect=2)
    assert "damaged" in result.stderr
    assert not (tmp_path / "out").exists()
    assert "damaged within" in verify(damaged_log, keys, expect=1).stdout


def test_the_documented_openssl_commands_check_a_seal(keys, tmp_path):
    (commands,) = (block for block in re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL) if "pkeyutl" in block)
    (tmp_path / "public.pem").write_text((keys / "public.pem").read_text())
    seal = (keys / "monday.seal").read_text()
    for text, status in [(seal, 0), (seal.replace("seq: ", "seq: 1"), 1)]:
        (tmp_path / "monday.seal").write_text(text)
        assert subprocess.run(["sh", "-ec", commands], cwd=tmp_path, capture_output=True).returncode == status


def test_the_documented_script_checks_a_chain(good_log, damaged_log, monkeypatch, capsys):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", [str(SCRIPT), *map(str, arguments)])
        runpy.run_path(str(SCRIPT))

    report = run_cli("verify", good_log, "--chain-only", "--json").json
    run(good_log, report["head"])
    assert capsys.readouterr().out == f"The chain holds: {report['events']} events, head {report['head']}\n"
    with pytest.raises(SystemExit, match="never had the head"):
        run(good_log, "0" * 64)
    with pytest.raises(SystemExit, match="does not match its hash"):
        run(damaged_log)
